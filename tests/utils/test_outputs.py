import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mmskel import InputError
from mmskel.utils.outputs import FIGURE, OutputKind, define_json_kind, validate_output, write_json, write_output

METRICS = define_json_kind("metrics file", lambda data: "top1" in data)


def write_figure(path, contents=b"contents"):
    with write_output(path, FIGURE) as file:
        file.write(contents)
    return path


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf", ".py", ".onnx", ".mp4", ".mkv", ".avi", ".json"])
def test_only_an_unmodified_output_of_the_same_kind_is_replaceable(tmp_path, suffix):
    path = Path(shutil.copyfile(write_figure(tmp_path / f"a{suffix}"), tmp_path / f"copy{suffix}"))
    validate_output(path, FIGURE)
    with pytest.raises(InputError, match="unmodified table"):
        validate_output(path, OutputKind("table"))
    contents = path.read_bytes()
    for edited in (b"C" + contents[1:], contents + b"\n", contents[:8]):
        path.write_bytes(edited)
        with pytest.raises(InputError, match=r"copy.*--overwrite"):
            validate_output(path, FIGURE)
        validate_output(path, FIGURE, overwrite=True)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("alias", ["symlink.png", "hard_link.png", "directory/../input.png"])
def test_input_is_detected_under_another_path(tmp_path, monkeypatch, alias):
    monkeypatch.chdir(tmp_path)
    source = write_figure(tmp_path / "input.png")
    Path("symlink.png").symlink_to(source)
    Path("hard_link.png").hardlink_to(source)
    Path("directory").mkdir()
    for output, input_path in ((Path(alias), source), (source, alias)):
        with pytest.raises(InputError, match=r"is an input.*--overwrite"):
            validate_output(output, FIGURE, [None, "tacnn", input_path])
        validate_output(output, FIGURE, [input_path], overwrite=True)


def test_json_keeps_its_value_and_an_edit_is_detected(tmp_path):
    write_json(path := tmp_path / "metrics.txt", METRICS, {"top1": 0.5})
    assert json.loads(path.read_text()) == {"top1": 0.5}
    validate_output(path, METRICS)
    path.write_text(path.read_text().replace("0.5", "0.6"))
    with pytest.raises(InputError):
        validate_output(path, METRICS)


def test_json_without_checksum_needs_the_schema_and_formatting(tmp_path):
    (path := tmp_path / "a.json").write_bytes(b'{\n  "top1": 0.5\n}\n')
    validate_output(path, METRICS)
    for contents in (b'{"top1": 0.5}\n', b'{\n  "name": 0.5\n}\n', b"3\n", b"\xff"):
        path.write_bytes(contents)
        with pytest.raises(InputError):
            validate_output(path, METRICS)


def test_trailer_is_valid_in_svg_and_onnx(tmp_path):
    onnx = pytest.importorskip("onnx")
    assert ElementTree.parse(write_figure(tmp_path / "a.svg", b"<svg/>")).getroot().tag == "svg"
    model = onnx.load(write_figure(tmp_path / "a.onnx", onnx.ModelProto(producer_name="a").SerializeToString()))
    assert (model.producer_name, model.metadata_props[0].key) == ("a", "mmskel_checksum")


def test_empty_file_is_replaceable_but_a_directory_is_not(tmp_path):
    (tmp_path / "empty").touch()
    validate_output(tmp_path / "empty", FIGURE)
    with pytest.raises(InputError, match="not a file"):
        validate_output(tmp_path, FIGURE, overwrite=True)
    with pytest.raises(InputError, match="not a writable directory"):
        validate_output(tmp_path / "empty/a.png", FIGURE)
