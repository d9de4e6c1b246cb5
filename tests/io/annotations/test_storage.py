import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from mmaction.datasets import PoseDataset, transforms
from raw_files import make_motion, make_pixel_keypoints

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel.layouts import get_layout


def make_record(name, label=0, **overrides):
    return {"frame_dir": name, "label": label, "total_frames": 4, "keypoint": make_motion(4)[None]} | overrides


@pytest.fixture
def load(tmp_path):
    def load_contents(data):
        (tmp_path / "set.pkl").write_bytes(pickle.dumps(data, 2))
        return load_annotations(tmp_path / "set.pkl")

    return load_contents


def test_an_mmaction2_file_with_common_irregularities_loads(load):
    records = [
        make_record("a", np.int64(2), total_frames=99),
        make_record("b", np.array([0]), keypoint=(make_motion(4) * 1000).astype(np.int16)),
        make_record("c", keypoint=np.zeros((0, 4, 25, 3), np.float16)),
    ]
    data = load({"split": {"train": np.array(["c", "gone", "a"]), "val": ("b",)}, "annotations": records})
    assert [(clip.label, clip.keypoint.shape[:2], clip.is_empty) for clip in data.clips] == [
        (2, (1, 4), False),
        (0, (1, 4), False),
        (0, (0, 4), True),
    ]
    assert type(data.clips[0].label) is int and data.clips[1].keypoint.dtype == np.float32
    assert (data.get_split_indices("train"), data.get_split_indices(None), data.num_classes) == ([0, 2], [0, 1, 2], 3)
    assert data.layout is None and data.classes is None


def test_an_array_that_clips_share_is_converted_once(load):
    shared = make_motion(4)
    first, second = load([make_record(name, keypoint=shared) for name in "ab"]).clips
    assert first.keypoint is second.keypoint


@pytest.mark.parametrize("data", [[make_record("a", 3)], make_record("a", 3)])
def test_a_plain_list_or_one_clip_has_no_splits(load, data):
    data = load(data)
    assert [(clip.name, clip.label) for clip in data.clips] == [("a", 3)]
    with pytest.raises(InputError, match=r"no split 'train'.*prepare files"):
        data.get_split_indices("train")


@pytest.mark.parametrize(("split", "message"), [("xsub", "no split 'xsub'"), ("val", "no clips in its split 'val'")])
def test_an_invalid_split_error_lists_the_nonempty_splits(load, split, message):
    with pytest.raises(InputError, match=f"{message}.* are: train"):
        load({"split": {"train": ["a"], "val": []}, "annotations": [make_record("a")]}).get_split_indices(split)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([make_record("a"), make_record("b"), make_record("a")], "more than once: a"),
        ([make_record("a", 1), make_record("b", 2), make_record("c", 3)], "labels 1 to 3"),
        ([make_record("a", -1)], "clip 'a'.*class index"),
        ([make_record("a", "walk")], "clip 'a'.*'walk'"),
        ([make_record("a", [0, 1])], "one class index"),
        ([make_record("a", 0.5)], "class index"),
        ([make_record("a", 10**9)], "9,999"),
        ([{"frame_dir": "a", "keypoint": make_motion()}], "no 'label'"),
        ([{"frame_dir": "a", "label": 0}], "key 'keypoint'"),
        ([make_record("a"), make_record("b", keypoint=make_motion(4, 17))], r"'b'.*\(17, 3\).*'a'.*\(25, 3\)"),
        ([make_record("a", keypoint_score=np.ones((1, 5, 25)))], "keypoint_score"),
        ([make_record("a", keypoint=make_pixel_keypoints())], "move the confidence"),
        ([make_record("a", keypoint=np.ones((10_001, 1, 2), np.float16))], "10,001 frames"),
        ({"split": {"train": "a"}, "annotations": [make_record("a")]}, "list of clip ids"),
        ({"split": {}, "annotations": []}, "no list of clips"),
        ({"mmskel": {"version": 4}}, "version 4.*Upgrade"),
        ({"split": {"train": [1.5]}, "annotations": [make_record("a")]}, "list of clip ids"),
        ({"split": {"train": np.array("a")}, "annotations": [make_record("a")]}, "list of clip ids"),
        ({"split": {0: ["a"]}, "annotations": [make_record("a")]}, "'split' is invalid"),
        ({"mmskel": {"version": True}}, "entry is corrupt"),
        ({"mmskel": {"version": 1, "classes": {"label": []}}}, "entry is corrupt"),
        ({"mmskel": {"version": 1, "classes": {"label28": ["a"]}}}, "no labels 'label'"),
        (7, "no list of clips"),
    ],
)
def test_validation_errors_name_the_file(load, data, message):
    with pytest.raises(InputError, match=rf"set\.pkl: .*{message}"):
        load(data)


def test_labels_must_be_in_range_for_the_stored_classes(tmp_path):
    clips = [Clip(name, np.float32(make_motion()[None]), None, label) for name, label in (("a", 1), ("b", 2))]
    save_annotations(tmp_path / "set.pkl", clips, {}, get_layout("nturgb+d"), ["sit", "stand"])
    with pytest.raises(InputError, match="clip 'b' has label 2, but 2 classes"):
        load_annotations(tmp_path / "set.pkl")


@pytest.mark.parametrize("dataset", ["ntu60", "ntu120", "nucla", "sbu", "shrec", "mine"])
def test_a_missing_file_error_gives_the_prepare_command(tmp_path, dataset):
    with pytest.raises(InputError, match=f"mmskel prepare {dataset.replace('mine', 'files')} "):
        load_annotations(tmp_path / f"{dataset}_3d.pkl")


def test_mmaction2_dataset_and_transforms_read_a_saved_2d_file(tmp_path):
    values = np.float32([make_pixel_keypoints(), make_pixel_keypoints(seed=1)])[:, None]
    clips = [Clip(name, clip[..., :2], clip[..., 2], 1) for name, clip in zip("ab", values, strict=True)]
    save_annotations(tmp_path / "set.pkl", clips, {"val": ["b"]}, get_layout("coco"), ["sit", "stand"])
    pipeline = [transforms.PreNormalize2D(), transforms.FormatGCNInput(num_person=1)]
    dataset = PoseDataset(str(tmp_path / "set.pkl"), pipeline, split="val")
    sample = dataset[0]
    assert (len(dataset), sample["frame_dir"], sample["label"]) == (1, "b", 1)
    assert 0.9 < np.abs(sample["keypoint"][..., :2]).max() <= 1
    np.testing.assert_array_equal(sample["keypoint"][0, ..., 2], clips[1].score)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_loading_takes_little_more_memory_than_the_file(tmp_path, protocol):
    records = [make_record(str(index), keypoint=np.ones((2, 400, 25, 3), np.float16)) for index in range(100)]
    (tmp_path / "set.pkl").write_bytes(pickle.dumps(records, protocol))
    tracemalloc.start()
    data = load_annotations(tmp_path / "set.pkl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.clips[0].keypoint.dtype == np.float16 and data.clips[0].keypoint.flags.writeable
    assert peak < 1.2 * (tmp_path / "set.pkl").stat().st_size


def test_format_version_1_loads():
    data = load_annotations(Path(__file__).parents[2] / "fixtures/annotations_v1.pkl")
    assert (data.classes, data.splits) == (["sit", "wave"], {"train": ["a", "b"], "val": ["c"]})
    assert (data.layout.name, data.layout.channels, len(data.layout.bones)) == ("coco", "xyc", 16)
    assert [clip.label for clip in data.clips] == [0, 1, 1]
    np.testing.assert_array_equal(data.clips[2].keypoint.ravel(), np.arange(68) + 3)
    np.testing.assert_array_equal(data.clips[2].score, np.full((1, 2, 17), 0.5))


@pytest.mark.parametrize("key", ["recordings", "drawn"])
def test_a_header_value_of_the_wrong_type_is_rejected(tmp_path, key):
    header = {"version": 2, "classes": {"label": ["a"]}, key: np.ones(2)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"mmskel": header, "annotations": []}))
    with pytest.raises(InputError, match=f"entry is corrupt.*{key}"):
        load_annotations(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    ("key", "value"), [("first_frame", 1.0), ("frame_step", 0), ("frame_step", True), ("fps", np.nan), ("fps", "25")]
)
def test_a_corrupt_timebase_is_rejected_by_field_name(load, key, value):
    contents = pickle.loads((Path(__file__).parents[2] / "fixtures/prepared_recordings_v2.pkl").read_bytes())
    assert load(contents).clips[0].timebase.fps == 25
    contents["annotations"][0][key] = value
    with pytest.raises(InputError, match=f"timebase is corrupt.*{key}"):
        load(contents)


def test_split_members_may_be_integers_or_numpy_strings(load):
    splits = {"train": {7}, np.str_("val"): [np.str_("b")]}
    assert load({"split": splits, "annotations": [make_record(7), make_record("b")]}).splits == {
        "train": ["7"],
        "val": ["b"],
    }
