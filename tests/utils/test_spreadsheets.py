import csv

from hypothesis import given
from hypothesis import strategies as st

from mmskel.utils.spreadsheets import unescape_formula, write_csv


@given(st.lists(st.text("'=+-@ \t;é1", max_size=4), min_size=1))
def test_text_is_never_a_formula_and_is_restored(tmp_path, texts):
    write_csv([texts], path := tmp_path / "a.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        (cells,) = csv.reader(file)
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert list(map(unescape_formula, cells)) == texts
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") == ("é" in "".join(texts))
