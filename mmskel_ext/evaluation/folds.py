"""Assigning the members of a test to the splits of its cross-validation folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mmskel.data.annotations import Annotations
from mmskel.errors import InputError
from mmskel_ext.config.fold_version import find_fold_version
from mmskel_ext.datasets.folds import get_fold_names, parse_fold_count, remove_fold_prefix, set_fold_version
from mmskel_ext.evaluation.members import get_member_names, override_weights
from mmskel_ext.evaluation.sources import ScoreSource
from mmskel_ext.evaluation.splits import Fold, Split


class FoldPlan(NamedTuple):
    """The test split of one fold and its members. A fold without a finished run has no members."""

    split: Split
    members: list[ScoreSource]


class EvaluationPlan(NamedTuple):
    """What a test evaluates.

    Attributes:
        annotations: The annotation file.
        members: The score sources, in the order in which they were given.
        folds: The plan of each fold. A test without folds has the single key None.
    """

    annotations: Annotations
    members: list[ScoreSource]
    folds: dict[Fold, FoldPlan]

    @property
    def tested_folds(self) -> dict[Fold, FoldPlan]:
        """The folds that have members."""
        return {name: fold for name, fold in self.folds.items() if fold.members}


def plan_evaluation(
    members: Sequence[ScoreSource],
    annotations: Annotations,
    split_names: Mapping[Fold, str | None],
    weights: Sequence[float] | None,
) -> EvaluationPlan:
    """Assign ``members`` to folds.

    The runs of ``train --folds`` are each tested on their own fold. On any other split they are fused, as in
    ``predict``.

    Args:
        members: The score sources.
        annotations: The annotation file to test on.
        split_names: The config's test split for each of its folds.
        weights: One fusion weight for each member name, or None for the stream weights.
    """
    split_names = _find_generated_folds(members, annotations, split_names.get(None)) or split_names
    has_folds = None not in split_names
    members = override_weights(members if has_folds else _append_fold_names(members), weights)
    if not has_folds and len(get_member_names(members)) < len(members):
        raise InputError("These runs are of several folds, and the config has none. Use the config that trained them.")
    splits = {fold: Split.from_annotations(annotations, name) for fold, name in split_names.items()}
    if not has_folds:
        return EvaluationPlan(annotations, members, {None: FoldPlan(splits[None], members)})
    parts = [part for member in members for part in member.assign_to_folds(splits)]
    folds = {fold: FoldPlan(split, [part for part in parts if part.fold == fold]) for fold, split in splits.items()}
    return EvaluationPlan(annotations, members, folds)


def _find_generated_folds(
    members: Sequence[ScoreSource], annotations: Annotations, split_name: str | None
) -> dict[Fold, str | None]:
    """Return each fold's test split if ``train --folds`` generated the members' folds from this data.

    If ``split_name`` is itself of one fold, return only that split, in the version that the members were trained on.
    """
    if not (split_name and split_name.endswith("val")):
        return {}
    runs = [(member.fold, member.training_data) for member in members if parse_fold_count(member.fold)]
    version = find_fold_version(annotations, remove_fold_prefix(split_name).removesuffix("val") + "train", runs)
    if version is None:
        return {}
    if parse_fold_count(split_name):
        return {None: set_fold_version(split_name, version)}
    return {fold: f"{fold}{version}_{split_name}" for fold in get_fold_names(parse_fold_count(runs[0][0]) or 0)}


def _append_fold_names(members: Sequence[ScoreSource]) -> Sequence[ScoreSource]:
    """Give the runs of several generated folds distinct names, so that they can be fused on one split."""
    folds = {member.fold for member in members if parse_fold_count(member.fold)}
    if len(folds) < 2:
        return members
    return [
        replace(member, name=f"{member.name}, {member.fold}") if member.fold in folds else member for member in members
    ]
