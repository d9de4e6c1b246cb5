"""Data leakage in a test: train-test overlap of clips, found by their fingerprints and sketches, and of subjects."""

import re

from mmskel.data.splits import normalize_subject
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.training_data import merge_training_data
from mmskel_ext.datasets.folds import has_subjects
from mmskel_ext.evaluation.folds import EvaluationPlan
from mmskel_ext.evaluation.splits import Split
from mmskel_ext.tasks.metrics.base import TrainTestOverlap


def validate_no_data_leakage(plan: EvaluationPlan) -> None:
    """Raise ``InputError`` if a member of ``plan`` was trained on the test clips of its fold."""
    for split, members in plan.folds.values():
        # The streams of a model have equal training data, which is checked once.
        for training_data, member in {member.get_training_data(split): member for member in members[::-1]}.items():
            with error_context(member.path):
                training_data.validate_no_overlap(split.clips, "To test on them anyway, pass --allow-seen.")


def find_train_test_overlap(plan: EvaluationPlan) -> TrainTestOverlap:
    """Return the test clips of ``plan`` that any member of their own fold was trained on."""
    records, clips = [], []
    for split, members in plan.tested_folds.values():
        training_data = merge_training_data([member.get_training_data(split) for member in members])
        leaked_clips = training_data.find_overlap(split.clips)
        records.append(training_data.restrict_to_overlap(leaked_clips))
        clips += leaked_clips
    return TrainTestOverlap(clips, merge_training_data(records).to_dict())


def has_disjoint_subjects(split: Split) -> bool | None:
    """Whether ``split`` shares no subject with its training split; None if the file lacks subjects or that split."""
    train_names = set(split.annotations.splits.get(re.sub(r"(val|test)(_unique)?$", "train", split.name or ""), ()))
    if not (train_names and has_subjects(split.clips)):
        return None
    train_subjects = {clip.subject or "" for clip in split.annotations.clips if clip.name in train_names}
    return {*map(normalize_subject, train_subjects)}.isdisjoint(
        normalize_subject(clip.subject or "") for clip in split.clips
    )
