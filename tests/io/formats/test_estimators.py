"""Pose estimators' output files, generated as their source or manual specifies, and recordings with many tracks."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_files import make_mmpose_frames, make_pixel_keypoints, write_text

from mmskel.data.clip import build_raw_array
from mmskel.data.tracks import assign_track_rows
from mmskel.errors import InputError
from mmskel.inference import Model
from mmskel.inference.file_prediction import predict_files
from mmskel.io.files import find_clips, read_clip, read_clips
from mmskel.io.options import ReadOptions
from mmskel.layouts import get_layout
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.tasks import ClassificationTask
from mmskel.tracking.association import PoseTracker

COCO = get_layout("coco")
PAIR = np.float32([make_pixel_keypoints(6, 17, 0, (100, 240)), make_pixel_keypoints(6, 17, 1, (500, 240))])
FRAMES = [poses[:: (-1) ** frame] for frame, poses in enumerate(PAIR.swapaxes(0, 1))]  # In alternating order.


def get_values(clip):
    return build_raw_array(clip.keypoint, clip.score)


def make_instance(pose):
    return {"keypoints": pose[..., :2], "keypoint_scores": pose[..., 2]}


def save_json(path, data):
    return write_text(path, json.dumps(data, default=np.ndarray.tolist))


@pytest.mark.parametrize("line_suffix", ["", " 0.87", " {id}", " 0.87 {id}"])
def test_ultralytics_with_confidence_and_ids_and_two_videos_in_a_directory(tmp_path, line_suffix):
    normalized = PAIR / np.float32([1000, 1000, 1])
    for video, frame in ((video, frame) for video in ("walk", "run_2") for frame in range(6)):
        lines = [
            f"0 0.5 0.5 0.1 1 {' '.join(map(str, pose.ravel()))}{line_suffix.format(id=track_id)}\n"
            for track_id, pose in enumerate(normalized[:, frame], 1)
        ]
        write_text(tmp_path / f"labels/{video}_{frame + 1}.txt", "".join(lines[:: (-1) ** frame]))
    clips = read_clips("labels", *find_clips(tmp_path), ReadOptions(COCO))
    assert [(clip.name, clip.timebase.first_frame) for clip in clips] == [("labels#run_2", 1), ("labels#walk", 1)]
    np.testing.assert_array_equal(get_values(clips[1]), normalized)
    with pytest.raises(InputError, match=r"run_2_1\.txt: line 1: .*25 joints"):
        read_clip(tmp_path / "labels", get_layout("openpose25"))


@pytest.mark.parametrize("idx", [[0.0], [[0.0], [0.0]]])
def test_alphapose_without_a_tracker_and_with_halpe_joints(tmp_path, idx):
    entries = [
        {"image_id": f"{frame + 8}.jpg", "keypoints": np.r_[pose, pose[:9]].ravel(), "idx": idx}
        for frame, poses in enumerate(FRAMES)
        for pose in poses
    ]
    clip = read_clip(save_json(tmp_path / "a.json", sorted(entries, key=lambda entry: entry["image_id"])), COCO)
    np.testing.assert_array_equal(get_values(clip), PAIR)
    assert clip.timebase.first_frame == 8


MMPOSE_RESULTS = {
    "arrays of all persons": [make_instance(poses) for poses in FRAMES],
    "one dict per person": [[make_instance(pose) for pose in poses] for poses in FRAMES],
    "one sample per person": [[make_instance(pose[None]) for pose in poses] for poses in FRAMES],
    "the inferencer's results": [{"predictions": [[make_instance(pose) for pose in poses]]} for poses in FRAMES],
    "version 0": [[{"keypoints": pose} for pose in poses] for poses in FRAMES],
}


@pytest.mark.parametrize("variant", MMPOSE_RESULTS)
def test_mmpose_pickled_or_with_one_json_file_per_image(tmp_path, variant):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(MMPOSE_RESULTS[variant]))
    for frame, result in enumerate(MMPOSE_RESULTS[variant]):
        save_json(tmp_path / f"images/img_{frame:05}.json", result)
    assert find_clips(tmp_path) == [tmp_path / "a.pkl", tmp_path / "images"]
    for path in find_clips(tmp_path):
        np.testing.assert_array_equal(get_values(read_clip(path, COCO)), PAIR)


def test_numbered_video_results_are_clips_not_frames(tmp_path):
    for index in range(3):
        save_json(tmp_path / f"{index}.json", make_mmpose_frames(FRAMES))
        save_json(tmp_path / f"one/{index}.json", [make_instance(pose) for pose in PAIR[0]])
    paths = find_clips(tmp_path)
    assert len(paths) == 6
    np.testing.assert_array_equal(get_values(read_clip(paths[-1], COCO)), PAIR[:1])


def test_openpose_hands_alone_or_absent(tmp_path):
    body, left = make_pixel_keypoints(1, 25)[0], make_pixel_keypoints(1, 21, 1)[0]
    person = {"pose_keypoints_2d": body.ravel(), "hand_left_keypoints_2d": left.ravel(), "hand_right_keypoints_2d": []}
    path = save_json(tmp_path / "a_0_keypoints.json", {"people": [person]})
    body_and_hands = get_values(read_clip(path, get_layout("openpose_body_hands")))[0, 0]
    np.testing.assert_array_equal(body_and_hands, np.float32(np.r_[body, left, 0 * left]))
    hand = get_layout(get_layout("mediapipe_hand").to_dict() | {"channels": "xyc"})
    np.testing.assert_array_equal(get_values(read_clip(path, hand))[:, 0], np.float32([left]))
    np.testing.assert_array_equal(get_values(read_clip(path, COCO))[0, 0, [0, 5, 16]], np.float32(body[[0, 5, 11]]))


@given(st.sets(st.tuples(st.integers(0, 12), st.integers(0, 9)), min_size=1))
def test_row_count_equals_max_concurrent_tracks(poses):
    frames, tracks = np.array(list(poses)).T
    rows = assign_track_rows(frames, tracks)
    assert len(set(zip(frames, rows, strict=True))) == len(poses) and rows.max() + 1 == np.bincount(frames).max()


class PositionModel:
    """A fake backend that classifies by x position, and asserts that no row of a window mixes two persons."""

    classes, layout, task = ["left", "right"], COCO, ClassificationTask(2)

    def scores(self, clips):
        windows = [clip for clip in clips if clip.shape[1] <= 8]  # A whole segment may hold over 100 tracks.
        assert all(np.ptp(row[row > 0]) < 1 for clip in windows for row in clip[:, :, 0, 0] if row.any())
        return np.array([np.eye(2)[int(clip[..., 0, 0].max() > 1e5)] for clip in clips])

    def predict_batch(self, clips):
        return self.scores(clips), np.zeros(len(clips), int)


@pytest.mark.parametrize("has_ids", [True, False])
def test_recording_may_hold_any_number_of_tracks(tmp_path, has_ids):
    """Each of 300 persons stays for four frames, two at a time. Frames start at 500 and step by 5."""
    frames = [{"frame_id": 500 + 5 * frame, "instances": []} for frame in range(602)]
    for person, offset in np.ndindex(300, 4):
        detection = make_instance(PAIR[0, 0] + (1000 * person, 0, 0)) | {"track_id": 7 + person if has_ids else -1}
        frames[2 * person + offset]["instances"].append(detection)
    path, model, errors = save_json(tmp_path / "a.json", frames), Model(PositionModel()), []
    assert model.read_clip(path, MAX_RECORDING_FRAMES).keypoint.shape[:2] == (2, 602)
    segments = list(predict_files(model, [path], errors, 8, 2))
    assert [entry["label"] for entry in segments] == ["left", "right"]
    assert (segments[0]["start"], segments[-1]["end"]) == (500, 500 + 5 * 602)
    per_person_segments = list(predict_files(model, [path], errors, 8, 2, each_person=True))
    assert [(entry["start"], entry["end"]) for entry in per_person_segments] == [
        (500 + 10 * index, 520 + 10 * index) for index in range(300)
    ]
    assert [entry.get("track") for entry in per_person_segments] == [
        str(7 + index) if has_ids else None for index in range(300)
    ] and not errors


def test_segments_give_seconds_where_the_file_has_times(tmp_path):
    header = ",".join(["time", *(f"{axis}{joint}" for joint in range(17) for axis in "xyc")])
    rows = [",".join(map(str, [3 + frame / 25, *PAIR[0, 0].ravel()])) for frame in range(10)]
    (entry,) = predict_files(
        Model(PositionModel()), [write_text(tmp_path / "a.csv", "\n".join([header, *rows]))], [], 4
    )
    assert (entry["start_seconds"], entry["end_seconds"]) == pytest.approx((3, 3.4))


def write_multi_frame_file(tmp_path, persons, frames, has_ids):
    normalized = np.float32(
        [make_pixel_keypoints(frames, 17, person, (200 + 400 * person, 240)) for person in range(persons)]
    )
    normalized /= np.float32([1000, 1000, 1])
    lines = [
        " ".join(
            map(
                str,
                [0, 0.2 + 0.4 * person, 0.24, 0.2, 0.3, *normalized[person, frame].ravel(), *[person + 1] * has_ids],
            )
        )
        for frame in range(frames)
        for person in range(persons)
    ]
    return write_text(tmp_path / "labels/image0.txt", "\n".join(lines)), normalized


@pytest.mark.parametrize(("persons", "frames", "has_ids"), [(1, 12, False), (1, 120, False), (2, 12, True)])
def test_ultralytics_frames_appended_to_one_file(tmp_path, persons, frames, has_ids):
    path, normalized = write_multi_frame_file(tmp_path, persons, frames, has_ids)
    assert find_clips(tmp_path, ReadOptions(COCO)) == [path]
    np.testing.assert_array_equal(get_values(read_clip(path, COCO)), normalized)


def test_appended_frames_of_several_persons_need_ids(tmp_path):
    with pytest.raises(InputError, match="no frame boundaries"):
        read_clip(write_multi_frame_file(tmp_path, 2, 12, has_ids=False)[0], COCO)


def test_persons_are_sorted_by_track_id(tmp_path):
    entries = [
        {"image_id": frame, "keypoints": PAIR[person, frame].ravel(), "idx": (2, 10)[person]}
        for frame in range(6)
        for person in (1, 0)
    ]
    clip = read_clip(save_json(tmp_path / "a.json", entries), COCO)
    np.testing.assert_array_equal(get_values(clip), PAIR)
    assert clip.track_names == ["2", "10"]


def test_pickled_demo_result_with_other_joint_order_is_rejected(tmp_path):
    frames = [{"frame_id": 0, "instances": [make_instance(PAIR[0, 0])]}]
    result = {"meta_info": {"keypoint_id2name": dict(enumerate(COCO.joints[::-1]))}, "instance_info": frames}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(result))
    with pytest.raises(InputError, match="joint 0 is 'right_ankle'"):
        read_clip(tmp_path / "a.pkl", COCO)


def test_detection_is_compared_only_with_nearby_tracks():
    tracker, valid_mask = PoseTracker(17, 2), np.ones((1, 17), bool)
    for frame in range(50):
        assert tracker.assign_detections(frame, PAIR[:1, 0, :, :2] + 1000 * frame, valid_mask) == frame
    assert tracker._find_candidate_slots(tracker.centers[7:8], tracker.sizes[7:8]).tolist() == [7]
    assert tracker.assign_detections(50, PAIR[:1, 1, :, :2] + 7000, valid_mask) == 7


def test_openpose_pickled_with_arrays_for_its_lists(tmp_path):
    body, hand = np.float32(make_pixel_keypoints(1, 25)[0]), np.float32(make_pixel_keypoints(1, 21, 1)[0])
    person = {"pose_keypoints_2d": body, "hand_left_keypoints_2d": hand, "hand_right_keypoints_2d": np.zeros(0)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"people": [person]}))
    clip = read_clip(tmp_path / "a.pkl", get_layout("openpose_body_hands"))
    np.testing.assert_array_equal(get_values(clip)[0, 0], np.r_[body, hand, 0 * hand])


@pytest.mark.filterwarnings("error")
def test_instances_without_joints_give_an_empty_clip(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([make_instance(np.zeros((0, 3)))] * 3))
    assert read_clip(tmp_path / "a.pkl", COCO).is_empty
