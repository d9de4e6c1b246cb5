import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mmskel import InputError, LiveTracks
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import NO_CLEANING
from mmskel.inference import Model
from mmskel.io.annotations.storage import load_annotations
from mmskel.io.video.estimator import Estimator
from mmskel.io.video.following import Follower
from mmskel.io.video.frames import open_video
from mmskel.layouts import get_layout
from mmskel.tasks import ClassificationTask
from mmskel.tasks.uncertainty import BatchPrediction

PREPARE_ARGUMENTS = ["prepare", "files", "raw", "--layout", "mediapipe_pose", "-o", "set.pkl"]
WEIGHTS_ARGUMENTS = ["--pose-model", "a.task"]


def make_trajectory(step, frame_count=8, top=40):
    return [(70 + step * frame, top) for frame in range(frame_count)]


def make_direction_model(layout="mediapipe_pose", estimator=None):
    """Build a model that predicts the direction in which the first person moves."""

    def predict_batch(clips):
        scores = np.array([np.eye(2)[int(clip[0, -1, 0, 0] > clip[0, 0, 0, 0])] for clip in clips])
        return BatchPrediction(scores, np.zeros(len(clips), int))

    layout = replace(get_layout(layout), estimator=estimator)
    return Model(
        SimpleNamespace(
            classes=["left", "right"],
            layout=layout,
            predict_batch=predict_batch,
            task=ClassificationTask(2),
            cleaner=Cleaner(NO_CLEANING, 3),
        )
    )


def get_estimator_name(weights="a.task"):
    return Estimator(get_layout("mediapipe_pose"), Path(weights)).name


def test_prepare_train_and_predict_on_videos(write_video, landmarker, mmskel):
    for step in (2, 3, 4, -2, -3, -4):
        write_video(f"raw/{'right' if step > 0 else 'left'}/{step}.mp4", make_trajectory(step))
    Path("raw/left/broken.mp4").write_bytes(b"no video")
    write_video("raw/left/room.mp4", [None] * 8)
    data = (destroyed := write_video("raw/left/destroyed.mkv", make_trajectory(-1) * 8)).read_bytes()
    destroyed.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    output = mmskel(*PREPARE_ARGUMENTS, *WEIGHTS_ARGUMENTS, status=1)
    assert "broken.mp4: not a playable video" in output and "nobody is in them (1): left/room.mp4" in output
    assert "destroyed.mkv: corrupt video" in output and len(load_annotations("set.pkl").clips) == 6
    mmskel("train", "tacnn", "--ann-file", "set.pkl", "--work-dir", "run", "--epochs", 1, "--stream", "joint")
    assert "Warning" not in mmskel(
        "predict", "run", "raw/left/-2.mp4", *WEIGHTS_ARGUMENTS, "--window", 4, "--json", "a.json"
    )
    segments = json.loads(Path("a.json").read_text())
    assert (segments[0]["start_seconds"], segments[-1]["end_seconds"]) == pytest.approx((0, 0.4))
    assert landmarker.call_count == 7 * 8


def test_videos_next_to_keypoint_files_are_ignored(write_video, landmarker, mmskel):
    for index, name in enumerate(["a", "a", "b", "b"]):
        np.save(
            write_video(f"raw/{name}/{index}.mp4", make_trajectory(2)).with_suffix(""),
            np.random.default_rng(index).random((5, 33, 4)),
        )
    mmskel(*PREPARE_ARGUMENTS)
    assert [clip.name for clip in load_annotations("set.pkl").clips] == ["a/0.npy", "a/1.npy", "b/2.npy", "b/3.npy"]


def test_estimator_mismatch_is_rejected_or_warned_about(write_video, landmarker, caplog):
    video, model = write_video("a.mp4", make_trajectory(2)), make_direction_model(estimator=get_estimator_name())
    assert model.reading(pose_model=Path("a.task")).predict(video).label == "right"
    assert not caplog.text
    with pytest.raises(InputError, match="trained on keypoint files"):
        make_direction_model().predict(video)
    with pytest.raises(InputError, match="files from the training data's estimator"):
        make_direction_model("coco").reading(pose_model=Path("a.task")).predict(video)
    model.reading(pose_model=Path("b.task")).predict(video)
    assert get_estimator_name() in caplog.text and get_estimator_name("b.task") in caplog.text
    Path("cache/weights").mkdir()
    Path("b.task").rename("cache/weights/pose_landmarker_full.task")
    with pytest.raises(InputError, match="pass the training data's weights"):
        model.predict(video)


def test_estimator_output_feeds_live_tracks(write_video, landmarker):
    model = make_direction_model()
    estimator, live = Estimator(model.layout, Path("a.task")), LiveTracks(model, window=4, stride=1)
    follower = Follower(estimator)
    with estimator.start() as detect:
        for _, rgb in open_video(write_video("a.mp4", make_trajectory(3, top=2), make_trajectory(-3, top=52))).frames():
            poses = follower.push(detect(rgb, 0))  # A camera may repeat a timestamp.
            labels = live.push(poses)
    assert {poses[person][0, 1] < 20: prediction.label for person, prediction in labels.items()} == {
        True: "right",
        False: "left",
    }


def test_show_draws_skeletons_and_labels_on_the_video(write_video, landmarker, mmskel, monkeypatch):
    monkeypatch.setattr(
        "mmskel.visualization.show_clip.load_model", lambda *_: make_direction_model(estimator=get_estimator_name())
    )
    source = write_video("clip.mp4", make_trajectory(4) + make_trajectory(4)[::-1], size=(40, 40))

    def render_overlay_mask(*options):
        """Return the mask (T, height, width) of blue or white pixels. The source has only red ones."""
        assert "clip_skeleton.mp4" in mmskel("show", "clip", source, *WEIGHTS_ARGUMENTS, *options)
        video = open_video(Path("clip_skeleton.mp4"))
        assert (video.size, video.fps) == ((160, 96), pytest.approx(20))
        return np.array([rgb[..., 2] > 90 for _, rgb in video.frames()])

    unlabeled = render_overlay_mask("--layout", "mediapipe_pose")
    assert len(unlabeled) == 16 and not unlabeled[:, :30].any()
    assert [np.nonzero(unlabeled[index])[1].mean() for index in (0, 7)] == pytest.approx([90, 118], abs=8)
    title_masks = render_overlay_mask("--model", "any", "--window", 4)[:, :25, :70]
    assert (title_masks[1] != title_masks[-2]).sum() > 3 * (title_masks[1] != title_masks[2]).sum() + 20
    per_person = render_overlay_mask("--model", "any", "--each-person")
    assert per_person[0, :35, 60:].any() and not per_person[0, :25, :55].any()
    mmskel("show", "clip", source, *WEIGHTS_ARGUMENTS, "--layout", "mediapipe_pose", "-o", "a.gif")
    assert Image.open("a.gif").info["duration"] == 50
    assert "is an input" in mmskel("show", "clip", source, "--layout", "mediapipe_pose", "-o", source, status=1)
