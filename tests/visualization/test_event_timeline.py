from contextlib import nullcontext
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredInterval, ScoredRange
from mmskel.data.timebase import Timebase
from mmskel.tasks.detection.detect import DetectionResult
from mmskel_ext.visualization import events


def test_overlapping_intervals_do_not_hide_each_other_and_unscored_frames_are_hatched(monkeypatch):
    figure = Figure(layout="constrained")
    monkeypatch.setattr(events, "create_figure", lambda *_: nullcontext(figure))
    truth = [Interval(0, 0, 40), Interval(1, 5, 20, 0, 1), Interval(1, 10, 25, 1, rater="Ann"), Interval(0, 30, 50)]
    recording = Recording("r", np.ones((2, 90, 2, 2)), timebase=Timebase(100), track_names=["black", "white"])
    recording.intervals, recording.scored_ranges = truth, [ScoredRange(0, 60)]
    detection = DetectionResult(np.zeros((9, 3)), np.arange(0, 91, 10), [ScoredInterval(1, 6, 21, 0.9, 0, 1)])
    events.draw_events(recording, detection, ["social", "sniff"], "title", None)
    (axes,) = figure.axes
    bars, hatched = (
        [path.get_extents() for bar in axes.collections if bool(bar.get_hatch()) == flag for path in bar.get_paths()]
        for flag in (False, True)
    )
    assert sorted((bar.x0, bar.x1) for bar in bars) == [(100, 140), (105, 120), (106, 121), (110, 125), (130, 150)]
    assert not any(first.overlaps(second) for first, second in combinations(bars, 2))
    assert [(bar.x0, bar.x1) for bar in hatched] == [(160, 190)]
    captions = [label.get_text() for label in axes.child_axes[0].get_yticklabels()]
    assert captions == ["black to white", "black to white", "white by Ann"]
