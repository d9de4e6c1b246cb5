"""Near-duplicates and the spellings of a subject in folds, and in what a model stores of its training clips."""

from pathlib import Path

import numpy as np
import pytest

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel_ext.checkpoints.training_data import TrainingData
from mmskel_ext.datasets.folds import FoldedAnnotations, assign_folds, get_fold_names
from mmskel_ext.evaluation.folds import plan_evaluation
from mmskel_ext.evaluation.leakage import has_disjoint_subjects
from mmskel_ext.evaluation.sources import ScoreSource
from mmskel_ext.evaluation.splits import Split

SPELLINGS = ["Anna", "anna", "4", "04", "Ben", "Carl"]


def make_clip(seed, subject=None):
    keypoint = np.random.default_rng(seed).uniform(1, 400, (1, 12, 17, 2)).astype(np.float32)
    return Clip(str(seed), keypoint, label=seed % 2, subject=subject)


def make_copy(clip):
    return Clip(f"copy of {clip.name}", clip.keypoint[:, 1:].astype(np.float16), label=clip.label)


def make_annotations(train_clips, val_clips):
    splits = {"train": [clip.name for clip in train_clips], "val": [clip.name for clip in val_clips]}
    return FoldedAnnotations(Path("set.pkl"), [*train_clips, *val_clips], splits)


def store_training_data(annotations, split="train", keys=None):
    stored = TrainingData.from_split(annotations, split).to_dict()
    return TrainingData.from_dict({key: stored[key] for key in keys or stored})


def test_stored_training_data_rejects_a_near_duplicate_from_another_file():
    clips = list(map(make_clip, range(20)))
    record, test_clips = store_training_data(make_annotations(clips[:10], clips[10:])), clips[10:]
    record.validate_no_overlap([*test_clips, make_copy(clips[10])], "")
    test_clips.append(make_copy(clips[3]))
    dumped = TrainingData.from_dict(record.restrict_to_overlap(record.find_overlap(test_clips)).to_dict())
    for stored in (record, dumped, TrainingData() | record):
        with pytest.raises(InputError, match=r"trained on 1 of the 11 test clips \(copy of 3\)"):
            stored.validate_no_overlap(test_clips, "")


@pytest.mark.parametrize("keys", [None, ("identity", "clips", "copies")], ids=["current", "release 0.3"])
def test_few_near_duplicates_in_the_training_file_are_allowed_and_found(keys):
    clips = list(map(make_clip, range(20)))
    test_clips = [make_copy(clips[0]), *clips[10:]]
    annotations = make_annotations(clips[:10], test_clips)
    record = store_training_data(annotations, keys=keys).add_missing_sketches(annotations)
    assert record.find_overlap(test_clips) == test_clips[:1]
    record.validate_no_overlap(test_clips, "")
    with pytest.raises(InputError, match="trained on 1 of the 3"):
        record.validate_no_overlap(test_clips[:3], "")


def test_truncated_sketches_are_rejected():
    with pytest.raises(InputError, match="is corrupt"):
        TrainingData.from_dict({"identity": "", "clips": "", "copies": "", "sketches": "AAAA"})


def test_copies_and_empty_clips_change_no_fold_of_their_originals():
    clips = list(map(make_clip, range(12)))
    empty_clips = [Clip(f"empty {index}", np.zeros((1, 1, 17, 2), np.float32), label=0) for index in range(3)]
    assert assign_folds([*clips, *map(make_copy, clips), *empty_clips], 3).tolist() == [
        *assign_folds(clips, 3).tolist() * 2,
        *range(3),
    ]


def test_the_spellings_of_a_subject_share_a_fold():
    clips = [make_clip(index, SPELLINGS[index // 2]) for index in range(12)]
    folds = assign_folds(clips, 4)
    assert len({*folds[:4]}) == len({*folds[4:8]}) == 1 and len({*folds}) == 4
    assert has_disjoint_subjects(Split.from_annotations(make_annotations(clips[:2], clips[2:]), "val")) is False


@pytest.mark.parametrize("split_name", ["val", "fold2of3_val"])
def test_fold_runs_of_the_release_are_tested_on_their_own_folds(split_name):
    clips = [make_clip(index, SPELLINGS[index // 2]) for index in range(12)]
    released_folds = [2, 2, 2, 2, 1, 1, 0, 0, 0, 0, 1, 1]  # from commit 13e8803
    members, expected = [], {}
    for index, fold in enumerate(get_fold_names(3)):
        expected[fold] = [clip for clip, clip_fold in zip(clips, released_folds, strict=True) if clip_fold == index]
        record = store_training_data(make_annotations([clip for clip in clips if clip not in expected[fold]], []))
        names = dict.fromkeys(("name", "qualified_name", "model_key"), "joint")
        members.append(ScoreSource(path=Path(fold), fold=fold, training_data=record, **names))
    if split_name != "val":  # as in the config.py of one run
        members, expected = members[1:2], {None: expected["fold2of3"]}
    plan = plan_evaluation(members, make_annotations(clips[:8], clips[8:]), {None: split_name}, None)
    assert {name: fold.split.clips for name, fold in plan.folds.items()} == expected
