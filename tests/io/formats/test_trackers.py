"""The HDF5 files of DeepLabCut and SLEAP, and Parquet. Their own libraries wrote the fixtures."""

import json
import lzma
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures.trackers.generate import JOINTS, make_poses

from mmskel.errors import InputError
from mmskel.io.files import find_clips, read_clip, read_clips, read_joint_names
from mmskel.io.options import ReadOptions
from mmskel.layouts import get_layout

h5py = pytest.importorskip("h5py")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

TESTS = Path(__file__).parents[2]
LAYOUT = get_layout({"joints": ["nose", "left_ear", "tail_base"], "bones": [], "channels": "xyc"})
EXPECTED = np.nan_to_num(make_poses()[:, :, [1, 2, 0]])


@pytest.fixture
def extract_fixture(tmp_path):
    def extract(name, target=None):
        path = tmp_path / (target or name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lzma.decompress((TESTS / f"fixtures/trackers/{name}.xz").read_bytes()))
        return path

    return extract


def assert_poses_equal(clip, expected):
    np.testing.assert_array_equal(np.nan_to_num(clip.keypoint), expected[..., :2])
    np.testing.assert_array_equal(np.nan_to_num(clip.score), expected[..., 3])


@pytest.mark.parametrize("name", ["single_table.h5", "single_fixed.h5", "multi_table.h5", "multi_fixed.h5"])
def test_deeplabcut_file_gives_its_joints_individuals_and_frame_numbers(extract_fixture, name):
    path = extract_fixture(f"dlc_{name}")
    clip, is_multi = read_clip(path, LAYOUT), "multi" in name
    assert_poses_equal(clip, EXPECTED[: 1 + is_multi])
    assert clip.timebase.first_frame == 10 and clip.track_names == (["ann", "bob"] if is_multi else None)
    assert ("single:feeder" in clip.format_description) == is_multi
    names, channels = read_joint_names(path)
    assert sorted(names) == sorted(JOINTS) and channels == "xyc"


def test_deeplabcut_training_images_are_not_a_clip(extract_fixture):
    with pytest.raises(InputError, match="annotated images"):
        read_clip(extract_fixture("dlc_labeled.h5"), LAYOUT)


@pytest.mark.parametrize(("node", "attribute"), [(".", "values_cols"), ("table", "values_block_0_kind"), (".", "info")])
def test_pickled_call_in_hdf5_attribute_never_runs(extract_fixture, tmp_path, node, attribute):
    path, marker = extract_fixture("dlc_multi_table.h5"), tmp_path / "called"
    with h5py.File(path, "r+") as file:
        file["df_with_missing"][node].attrs[attribute] = np.bytes_(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    if attribute == "info":
        assert_poses_equal(read_clip(path, LAYOUT), EXPECTED)
    else:
        with pytest.raises(InputError, match=r"unsafe pickle.*os\.mkdir"):
            read_clip(path, LAYOUT)
    assert not marker.exists()


@pytest.mark.parametrize("name", ["sleap_matlab.h5", "sleap_standard.h5"])
def test_sleap_analysis_file_is_read_in_each_axis_order(extract_fixture, name):
    clip = read_clip(extract_fixture(name), LAYOUT)
    assert_poses_equal(clip, EXPECTED)
    assert clip.track_names == ["ann", "bob"]


def test_sleap_correction_replaces_the_prediction(extract_fixture):
    clip, expected = read_clip(extract_fixture("tracked.slp"), LAYOUT), EXPECTED.copy()
    expected[1, 4, :, 3] = 1
    assert_poses_equal(clip, expected)
    assert clip.track_names == ["ann", "bob"] and clip.timebase.frame_rate == 25


def test_untracked_sleap_project_gives_a_tracked_clip_per_video(extract_fixture):
    clips = read_clips("p", extract_fixture("untracked.slp"), ReadOptions(LAYOUT))
    assert [clip.name for clip in clips] == ["p#0 a.mp4", "p#1 b.mp4"]
    for clip in clips:
        assert_poses_equal(clip, EXPECTED)


def write_analysis(path, **dataset):
    with h5py.File(path, "w") as file:
        file["node_names"] = list(LAYOUT.joints)
        tracks = file.create_dataset("tracks", dtype="f8", fillvalue=np.nan, **dataset)
        file["track_names"] = [f"track_{index}" for index in range(len(tracks))]
    return path


def test_sleap_analysis_file_with_many_tracks_keeps_its_empty_frames(tmp_path):
    values = np.full((150, 2, 3, 160), np.nan)
    for track in range(150):
        values[track, ..., track + 4] = track + 1
    clip = read_clip(write_analysis(tmp_path / "a.h5", data=values), LAYOUT)
    assert clip.keypoint.shape == (1, 160, 3, 2) and clip.timebase.first_frame == 0
    np.testing.assert_array_equal(np.nan_to_num(clip.keypoint[0, :, 0, 0]), [0] * 4 + [*range(1, 151)] + [0] * 6)
    assert clip.track_names[clip.track_indices[0, 104]] == "track_100"


def test_declared_size_is_validated_before_reading(tmp_path):
    path = write_analysis(tmp_path / "a.h5", shape=(1, 2, 3, 10**11), chunks=(1, 2, 3, 100))
    with pytest.raises(InputError, match="frames is over the limit"):
        read_clip(path, LAYOUT)


def test_hdf5_links_to_other_files_are_rejected(tmp_path):
    other = write_analysis(tmp_path / "other.h5", data=np.ones((1, 2, 3, 4)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["node_names"], file["tracks"] = list(LAYOUT.joints), h5py.ExternalLink(other, "tracks")
    with pytest.raises(InputError, match="'tracks' is a link"):
        read_clip(tmp_path / "a.h5", LAYOUT)


def test_unknown_hdf5_contents_are_named_and_keras_models_are_skipped(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file, h5py.File(tmp_path / "model.h5", "w") as model:
        file["S"], model.attrs["keras_version"] = [1], "2.4"
    assert find_clips(tmp_path) == [tmp_path / "a.h5"]
    with pytest.raises(InputError, match="neither DeepLabCut's nor SLEAP's: it contains S"):
        read_clip(tmp_path / "a.h5", LAYOUT)


@pytest.mark.parametrize("name", ["dlc_multi_table.h5", "tracked.slp", "dlc_multi.parquet", "markers.c3d"])
def test_truncated_file_is_named(extract_fixture, name):
    path = extract_fixture(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: .*truncated"):
        read_clip(path, LAYOUT)


def test_parquet_with_deeplabcut_columns_equals_the_hdf5_file(extract_fixture):
    clip = read_clip(extract_fixture("dlc_multi.parquet"), LAYOUT)
    assert_poses_equal(clip, EXPECTED)
    assert clip.track_names == ["ann", "bob"] and clip.timebase.first_frame == 10


def test_long_parquet_gives_tracks_times_and_missing_values(tmp_path):
    animals, frames, joints = np.indices(EXPECTED.shape[:3]).reshape(3, -1)
    poses = make_poses().reshape(-1, 4).astype(np.float32)
    columns = {
        "frame": frames + 7,
        "time": (40 * frames).astype("timedelta64[ms]"),
        "track": pa.array(np.array(["ann", "bob"])[animals]).dictionary_encode(),
        "joint": np.array(JOINTS)[joints],
        **{name: pa.array(poses[:, index], from_pandas=True) for name, index in (("x", 0), ("y", 1), ("score", 3))},
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=10)
    clip = read_clip(tmp_path / "a.parquet", LAYOUT)
    assert_poses_equal(clip, EXPECTED)
    assert clip.timebase.first_frame == 7 and clip.timebase.frame_rate == pytest.approx(25)
    assert read_joint_names(tmp_path / "a.parquet") == (JOINTS, "xyc")


def test_parquet_range_index_gives_the_frame_numbers(extract_fixture):
    table = pq.read_table(path := extract_fixture("dlc_multi.parquet")).drop_columns("__index_level_0__")
    index = {"kind": "range", "name": None, "start": 500, "stop": 530, "step": 5}
    pq.write_table(table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})}), path)
    clip = read_clip(path, LAYOUT)
    assert_poses_equal(clip, EXPECTED)
    assert (clip.timebase.first_frame, clip.timebase.frame_step) == (500, 5)


def test_parquet_in_the_schema_of_asl_signs_gives_the_body(tmp_path):
    sizes = {"face": 468, "left_hand": 21, "pose": 33, "right_hand": 21}
    columns = {
        "frame": np.repeat([20, 21], 543),
        "type": np.tile(np.repeat(list(sizes), list(sizes.values())), 2),
        "landmark_index": np.tile(np.concatenate(list(map(np.arange, sizes.values()))), 2),
        **dict(zip("xyz", values := np.random.default_rng(0).random((3, 2 * 543), np.float32), strict=True)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    clip = read_clip(tmp_path / "a.parquet", get_layout("mediapipe_pose"))
    np.testing.assert_array_equal(clip.keypoint, values.T.reshape(1, 2, 543, 3)[:, :, 489:522])


def test_parquet_list_cells_are_joints(tmp_path):
    columns = {name: EXPECTED[1, :, index][:, [0, 1, 3]].tolist() for index, name in enumerate(LAYOUT.joints)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert_poses_equal(read_clip(tmp_path / "a.parquet", LAYOUT), EXPECTED[1:])


def test_prepare_drafts_a_layout_for_an_analysis_file(mmskel):
    arguments = ["prepare", "files", TESTS / "cases/formats_not_read/hdf5", "-o", "a.pkl"]
    assert "draft" in mmskel(*arguments, status=1)
    assert "SLEAP analysis" in mmskel(*arguments, "--layout", "a.layout.json")
    (record,) = pickle.loads(Path("a.pkl").read_bytes())["annotations"]
    with h5py.File(TESTS / "cases/formats_not_read/hdf5/walk/a.analysis.h5") as file:
        np.testing.assert_allclose(record["keypoint"], file["tracks"][()].transpose(0, 3, 2, 1), rtol=1e-6)
    assert record["keypoint"].shape == (1, 20, 5, 2)


def test_deeplabcut_output_directory_gives_one_recording_per_video(mmskel):
    shutil.copytree(TESTS / "cases/deeplabcut_output_folder", ".", dirs_exist_ok=True)
    output = mmskel("prepare", "recordings", "rec", "--layout", "mouse.json", "--labels", "labels.csv", "-o", "a.pkl")
    records = pickle.loads(Path("a.pkl").read_bytes())["annotations"]
    assert [record["frame_dir"] for record in records] == [f"t{i}DLC_resnet50_demoJan1shuffle1_1000.csv" for i in "12"]
    assert "by-product of a recording (4)" in output


@pytest.mark.parametrize(
    ("prefix", "kept", "ignored"),
    [
        ("vDLC_dlcrnetms5_aMay1shuffle1_20", ["_el.h5"], ["_el_filtered.csv", "_el.pickle", "_full.pickle"]),
        ("vDLC_Resnet50_aMay1shuffle1_snapshot_best-9", ["_filtered.h5"], ["_skeleton.csv", "_p60_labeled.mp4"]),
        ("v.predictions", [".000_v.analysis.csv"], [".slp", ".000_v.analysis.h5"]),
        ("walk", [".trc", "2.c3d"], [".c3d"]),
        ("walk", [".csv", ".npy", "_filtered.csv"], []),
    ],
)
def test_directory_search_keeps_one_version_of_a_recording(tmp_path, prefix, kept, ignored):
    for suffix in kept + ignored:
        (tmp_path / f"{prefix}{suffix}").touch()
    assert find_clips(tmp_path) == sorted(tmp_path / f"{prefix}{suffix}" for suffix in kept)


@pytest.mark.parametrize(
    ("package", "name"), [("h5py", "tracked.slp"), ("pyarrow", "dlc_multi.parquet"), ("c3d", "markers.c3d")]
)
def test_missing_extra_gives_one_message(mmskel, extract_fixture, monkeypatch, package, name):
    paths = [extract_fixture(name, f"clips/{label}/{name}") for label in "ab"]
    monkeypatch.setitem(sys.modules, package, None)
    for options in ([], ["--layout", "coco"]):
        output = mmskel("prepare", "files", "clips", "-o", "a.pkl", *options, status=1)
        assert output.count("\n") == 1 and 'pip install ".[formats]"' in output and name in output
    with pytest.raises(InputError, match="needs the extra `formats`"):
        read_clip(paths[0], LAYOUT)


def test_c3d_gives_subjects_frame_numbers_and_rate(extract_fixture, tmp_path):
    path = extract_fixture("markers.c3d")
    (tmp_path / "layout.json").write_text(json.dumps({"joints": LAYOUT.joints, "bones": [], "channels": "xyz"}))
    clip = read_clip(path, layout := get_layout(str(tmp_path / "layout.json")))
    np.testing.assert_array_equal(np.nan_to_num(clip.keypoint), EXPECTED[..., :3])
    assert clip.track_names == ["ann", "bob"] and "points ignored: box:corner" in clip.format_description
    assert (clip.timebase.first_frame, clip.timebase.frame_rate, clip.timebase.get_seconds(0)) == (101, 50, 2)
    assert read_joint_names(path) == (JOINTS, "xyz")
    with pytest.raises(InputError, match="6 frames is over the limit of 5"):
        read_clip(path, layout, max_frames=5)


def test_unavailable_compression_filter_is_named(extract_fixture):
    path, blosc_id = extract_fixture("dlc_single_table.h5"), 32001
    with h5py.File(path, "r+") as file:
        group = file["df_with_missing"]
        table = group.pop("table")
        options = {"chunks": table.shape, "compression": blosc_id, "allow_unknown_filter": True}
        compressed = group.create_dataset("table", table.shape, table.dtype, **options)
        compressed.attrs.update({name: value for name, value in table.attrs.items() if name.endswith("_kind")})
        compressed.id.write_direct_chunk((0,), b"compressed bytes")
    with pytest.raises(InputError, match=r"filter \(id 32001\), which h5py lacks.*complib='zlib'"):
        read_clip(path, LAYOUT)
