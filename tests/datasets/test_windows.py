"""The held-out part of training recordings, and the targets of overlapping and unscored labels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredRange
from mmskel.data.metadata import EventSettings
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.datasets.holdout import extract_span, select_holdout
from mmskel_ext.datasets.labeled_windows import WindowSource
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.datasets.windows import WindowDataset
from mmskel_ext.models.heads.linear import TaCNNHead
from mmskel_ext.tasks.detection import DetectionObjective

ACTIONS = [Interval(index % 2, 50 * index + 5, 50 * index + 40) for index in range(20)]


def make_recording(intervals=ACTIONS, person_count=1, **fields):
    """The x of the first joint is the frame index, and its y is the person index."""
    keypoint = np.random.default_rng(0).uniform(1, 2, (person_count, 1000, 25, 3)).astype(np.float32)
    keypoint[..., 0, 0], keypoint[..., 0, 1] = np.arange(1000), np.arange(person_count)[:, None]
    return Recording("r", keypoint, intervals=intervals, **fields)


def test_holdout_takes_whole_subjects_or_else_whole_recordings():
    recordings = [make_recording(subject=f"s{index % 5}") for index in range(10)]
    first, second = select_holdout(recordings, 0.2, 10**6)
    assert (second.recording - first.recording, first[1:], second[1:]) == (5, (0, 1000), (0, 1000))
    assert [span[1:] for span in select_holdout([make_recording(subject="s")] * 5, 0.2, 10**6)] == [(0, 1000)]
    assert len(select_holdout([make_recording()] * 50, 0.2, 3000)) == 3


@pytest.mark.parametrize("recording_count", [1, 2])
def test_few_recordings_hold_out_blocks_that_split_no_action_and_no_rare_class(recording_count):
    recordings = [make_recording([*ACTIONS[:8], Interval(2, 405, 440), *ACTIONS[9:]]), make_recording()][
        :recording_count
    ]
    spans = select_holdout(recordings, 0.2, 10**6)
    assert 0.1 <= sum(span.end - span.start for span in spans) / (1000 * recording_count) <= 0.3
    actions = [action for span in spans for action in extract_span(recordings, span).intervals]
    assert {(action.label, action.frame_count) for action in actions} == {(0, 35), (1, 35)}


def test_unscored_frames_never_have_a_target_and_held_out_frames_only_in_late_epochs(tmp_path):
    recording = make_recording(scored_ranges=[ScoredRange(0, 800)])
    save_annotations(tmp_path / "r.pkl", [recording], {"train": ["r"]}, LAYOUT, ["a", "b"])
    events = {"cell": 1, "evidence": (1, 1), "pause": (1, 1), "length": (9, 9)}
    dataset = WindowDataset(str(tmp_path / "r.pkl"), "train", events, windows=400, near_actions=0.5, pace=1)
    held_out = {int(frame) for clip in dataset.hold_out(0.2, 1) for frame in clip.keypoint[0, :, 0, 0]}

    def list_trained_frames(epoch):
        batch = dataset.__getitems__([(0, epoch, index) for index in range(400)])
        return set(np.stack(batch["inputs"])[:, 0, :, 0, 0][batch["labels"].view(400, 16, 3).any(2)].tolist())

    early, late = map(list_trained_frames, range(2))
    assert max(early | late) < 800 and not early & held_out and len(late & held_out) > 0.9 * len(held_out) > 70


def test_a_view_has_the_targets_of_its_actor_and_recipient():
    settings = EventSettings(1, (1,) * 3, (1,) * 3, (9,) * 3, overlapping=True, roles=("scene", "actor", "pair"))
    recording = make_recording([Interval(0, 0, 500), Interval(1, 200, 700, 1), Interval(2, 400, 900, 1, 2)], 3)
    source, rng, views = WindowSource([recording], settings, 0.5, 1.3), np.random.default_rng(0), set()
    for _ in range(60):
        clip, indices, targets = source.draw_window(rng, 16)
        frames = clip.keypoint[0, indices.clip(0, clip.keypoint.shape[1] - 1), 0, 0]
        views.add(view := tuple(clip.keypoint[:, 0, 0, 1].tolist()))
        expected = [
            frames < 500,
            (frames >= 200) & (frames < 700) & (view[0] == 1),
            (frames >= 400) & (frames < 900) & (view == (1, 2)),
        ]
        np.testing.assert_array_equal(targets.T, [*expected, ~np.any(expected, 0)])
    assert len(views) == 6


@pytest.mark.parametrize("overlapping", [False, True])
def test_gradient_is_that_of_the_cross_entropy_of_the_scored_bins(overlapping):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(32, 3, generator=generator, requires_grad=True)
    targets, is_scored = torch.rand(32, 3, generator=generator).softmax(1), torch.arange(32) % 4 > 0
    losses = DetectionObjective(overlapping).compute_loss(
        TaCNNHead(48), logits.view(2, -1), (targets * is_scored[:, None]).view(2, -1)
    )
    oracle = F.binary_cross_entropy_with_logits if overlapping else F.cross_entropy
    expected = 0.75 * oracle(logits[is_scored], targets[is_scored])
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (losses["loss_cls"], expected)))
