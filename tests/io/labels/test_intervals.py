import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.timebase import Timebase
from mmskel.io.labels.intervals import convert_rows_to_intervals
from mmskel.io.labels.rows import LabelRow


def test_an_out_of_range_row_error_gives_the_files_own_range():
    recording, errors = Clip("a", np.ones((1, 100, 20, 3)), timebase=Timebase(300, 2, fps=25)), []
    rows = [LabelRow("line", "a", "sit", 2, 4, in_seconds) for in_seconds in (True, False)]
    assert [is_usable for _, is_usable in convert_rows_to_intervals(rows, recording, errors)] == [False, False]
    assert "from 12 to 20 s" in errors[0] and "from frame 300 to 500" in errors[1]
