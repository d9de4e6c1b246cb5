import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from raw_files import make_mmpose_frames, make_motion, make_pixel_keypoints, write_openpose, write_text

from mmskel.errors import InputError
from mmskel.io.files import find_clips, read_clip
from mmskel.layouts import get_layout
from mmskel.limits import MAX_RECORDING_FRAMES

COCO = get_layout("coco")
CLIP = np.float32(make_pixel_keypoints(6))
RECORD = {"keypoint": CLIP[None, ..., :2], "keypoint_score": CLIP[None, ..., 2]}
FRAMES = [[pose] for pose in CLIP]
WRITERS = {
    "a.npy": lambda path: np.save(path, CLIP.astype(np.float64)),
    "a.npz": lambda path: np.savez(path, CLIP),
    "b.npz": lambda path: np.savez_compressed(path, fps=30, **RECORD),
    "a.pkl": lambda path: path.write_bytes(pickle.dumps(RECORD | {"total_frames": 99, "label": -1})),
    "a.json": lambda path: write_text(path, json.dumps(make_mmpose_frames(FRAMES))),
    "b.json": lambda path: write_text(path, json.dumps({"instance_info": make_mmpose_frames(FRAMES)[::-1]})),
    "frames": lambda path: write_openpose(path, FRAMES),
}


def get_values(clip):
    return np.concatenate([clip.keypoint, clip.score[..., None]], -1)


def read_mmpose(tmp_path, data, layout=COCO):
    return read_clip(write_text(tmp_path / "result.json", json.dumps(data)), layout)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_clip_or_names_the_mismatch(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(get_values(read_clip(tmp_path / name, COCO)), CLIP[None])
    with pytest.raises(InputError, match=f"{name}: .*expected 3D"):
        read_clip(tmp_path / name, replace(COCO, channels="xyz"))
    with pytest.raises(InputError, match=f"{name}: .*18 joints .* found 17"):
        read_clip(tmp_path / name, get_layout("openpose18"))
    with pytest.raises(InputError, match=f"{name}: .*6 frames is over the limit of 5"):
        read_clip(tmp_path / name, COCO, max_frames=5)


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_error_names_the_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    path = max(path for path in tmp_path.rglob("*") if path.is_file())
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{path.name}: .*truncated"):
        read_clip(tmp_path / name, COCO)


@given(st.sampled_from(sorted(WRITERS)[:-1]), st.integers(0, 400), st.binary(min_size=1, max_size=3))
def test_corrupt_bytes_give_a_valid_clip_or_an_input_error(tmp_path, name, offset, replacement):
    path = tmp_path / name
    WRITERS[name](path)
    np.testing.assert_array_equal(get_values(read_clip(path, COCO)), CLIP[None])
    data = path.read_bytes()
    path.write_bytes(data[:offset] + replacement + data[offset + len(replacement) :])
    try:
        clip = read_clip(path, COCO)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
        return
    assert clip.keypoint.shape[2:] == (17, 2) and clip.keypoint.dtype == np.float32
    assert clip.score is None or clip.score.shape == clip.keypoint.shape[:3]


@pytest.mark.parametrize("name", ["a.npy", "a.pkl", "a.json", "b.json"])
@given(index=st.tuples(st.integers(0, 5), st.integers(0, 16), st.integers(0, 1)))
def test_edited_coordinate_bytes_change_only_that_coordinate(tmp_path, name, index):
    assume((CLIP[index] == CLIP).sum() == 1)
    expected, path = CLIP.copy(), tmp_path / name
    expected[index] += 1
    encode = {
        ".npy": lambda value: np.float64(value).tobytes(),
        ".pkl": lambda value: value.tobytes(),
        ".json": lambda value: repr(float(value)).encode(),
    }[path.suffix]
    WRITERS[name](path)
    path.write_bytes(path.read_bytes().replace(encode(CLIP[index]), encode(expected[index])))
    np.testing.assert_array_equal(get_values(read_clip(path, COCO)), expected[None])


def test_find_clips_ignores_unrelated_files_and_symlink_loops(tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
    for stray_name in (".DS_Store", "._a.npy", "notes.txt", "~$a.csv", "__MACOSX/a.npy", "frames/.DS_Store"):
        write_text(tmp_path / stray_name, "junk")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_clips(tmp_path) == [tmp_path / name for name in sorted(WRITERS)]
    assert find_clips(tmp_path / "frames") == [tmp_path / "frames"]
    with pytest.raises(InputError, match="No such file or directory"):
        find_clips(tmp_path / "gone")


def test_long_npy_recording_is_memory_mapped(tmp_path):
    np.save(tmp_path / "long.npy", np.tile(CLIP, (2000, 1, 1)))
    clip = read_clip(tmp_path / "long.npy", COCO, MAX_RECORDING_FRAMES)
    with (tmp_path / "long.npy").open("r+b") as file:
        file.seek(-4, 2)
        file.write(np.float32(0.125).tobytes())
    assert clip.score.shape == (1, 12_000, 17) and clip.score[0, -1, -1] == 0.125


def test_arrays_of_objects_are_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", np.array([{}]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="of numbers"):
            read_clip(tmp_path / name, COCO)


def test_npz_is_rejected_by_its_declared_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("keypoint.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 17, 3)})
    with pytest.raises(InputError, match="over the limit"):
        read_clip(tmp_path / "a.npz", COCO)


def test_npz_with_several_unknown_arrays_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", left=CLIP, right=CLIP)
    with pytest.raises(InputError, match="got left, right"):
        read_clip(tmp_path / "a.npz", COCO)


@given(st.randoms())
def test_tracks_survive_crossing_occlusion_and_entry(tmp_path, random):
    displacement = np.arange(30)[:, None, None] * (12, 0, 0)
    persons = np.float32(
        [
            make_pixel_keypoints(30, 17, 0, (100, 240)) + displacement,
            make_pixel_keypoints(30, 17, 1, (460, 250)) - displacement,
            make_pixel_keypoints(30, 17, 2, (900, 240)),
        ]
    )
    persons[0, 5:8] = persons[1, :1] = persons[1, 25:] = persons[2, :25] = 0
    persons[0, 20:23, 6:] = 0
    frames = [[pose for pose in random.sample(list(poses), 3) if pose.any()] for poses in persons.swapaxes(0, 1)]
    np.testing.assert_array_equal(get_values(read_mmpose(tmp_path, make_mmpose_frames(frames))), persons)


def test_track_ids_take_precedence_over_position(tmp_path):
    data = make_mmpose_frames([[CLIP[0], CLIP[0] + (500, 0, 0)]] * 2)
    for frame, track_ids in zip(data, [(4, 9), (9, 4)], strict=True):
        for instance, track_id in zip(frame["instances"], track_ids, strict=True):
            instance["track_id"] = track_id
    np.testing.assert_allclose(np.diff(read_mmpose(tmp_path, data).keypoint[:, :, 0, 0]), [[500], [-500]], rtol=1e-5)


def test_mmpose_3d_keypoints_with_scores(tmp_path):
    keypoints_3d = np.float32(np.concatenate([make_motion(6, 17), CLIP[..., 2:]], -1))
    clip = read_mmpose(tmp_path, make_mmpose_frames([[pose] for pose in keypoints_3d]), replace(COCO, channels="xyz"))
    np.testing.assert_array_equal(get_values(clip), keypoints_3d[None])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"meta_info": {"keypoint_id2name": {"1": "right_hip"}}, "instance_info": []}, "joint 1 is 'right_hip'"),
        (make_mmpose_frames(FRAMES) * 2, "frame 0 occurs 2 times"),
        ([{"image_id": "cat.jpg", "keypoints": [1, 2, 1]}], "no frame number"),
        ({"fps": 30}, "no supported format"),
    ],
)
def test_invalid_json_contents_are_rejected(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read_mmpose(tmp_path, data)


def test_openpose_empty_and_missing_frames_remain_as_gaps(tmp_path):
    write_openpose(tmp_path, [[], [], *FRAMES])
    (tmp_path / "clip_000000000004_keypoints.json").unlink()
    assert read_clip(tmp_path, COCO).get_valid_mask().any((0, 2)).tolist() == [0, 0, 1, 1, 0, 1, 1, 1]
    assert read_clip(write_openpose(tmp_path / "empty", [[], []]), COCO).is_empty


def test_openpose_frames_of_two_videos_are_rejected(tmp_path):
    write_openpose(write_openpose(tmp_path, FRAMES, "walk"), FRAMES, "run")
    with pytest.raises(InputError, match="several videos"):
        read_clip(tmp_path, COCO)


def test_openpose_3d_is_used_only_for_a_3d_layout(tmp_path):
    person = {"pose_keypoints_2d": CLIP[0].ravel().tolist(), "pose_keypoints_3d": [1, 2, 3, 1] * 17}
    write_text(tmp_path / "0_keypoints.json", json.dumps({"people": [person]}))
    assert read_clip(tmp_path, replace(COCO, channels="xyz")).keypoint[0, 0, 5].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(get_values(read_clip(tmp_path, COCO))[0], CLIP[:1])
