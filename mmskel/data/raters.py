"""Recordings that several raters have labeled: the selection of one, and their agreement."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import build_frame_mask
from mmskel.errors import InputError
from mmskel.utils.text import casefold_name, escape_control_characters, format_name_list

Rater = str | Sequence[str] | None  # the dataset option: names or glob patterns, in the order of preference


class Agreement(NamedTuple):
    """The confusion matrix of two raters for one label, over the frames that both have scored."""

    neither: int
    only_second: int
    only_first: int
    both: int

    @property
    def f1(self) -> float:
        """The frame F1 of either rater against the other."""
        return 2 * self.both / (2 * self.both + self.only_first + self.only_second)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, or None if both raters labeled every frame."""
        neither, second, first, both = self
        chance = (both + first) * (first + neither) + (both + second) * (second + neither)
        return 2 * (both * neither - first * second) / chance if chance else None


def list_raters(clip: Clip) -> list[str]:
    """Return the sorted names of the raters of ``clip``."""
    if not isinstance(clip, Recording):
        return []
    raters = {interval.rater for interval in clip.intervals} | {frames.rater for frames in clip.scored_ranges or ()}
    return sorted(raters - {""})


def select_rater(recording: Recording, rater: str) -> Recording:
    """Return ``recording`` with only the labels and scored ranges of ``rater``, and those that name no rater."""
    ranges = recording.scored_ranges and [frames for frames in recording.scored_ranges if frames.rater in (rater, "")]
    intervals = [interval for interval in recording.intervals if interval.rater in (rater, "")]
    return replace(recording, intervals=intervals, scored_ranges=ranges)


def select_raters(clips: Sequence[Clip], patterns: Sequence[str]) -> list[Clip]:
    """Return ``clips`` with one rater each: that of the first of ``patterns``, names or globs, that matches any.

    A recording that only other raters have labeled becomes unscored.
    """
    all_raters = sorted({rater for clip in clips for rater in list_raters(clip)})
    for pattern in patterns:
        if not _filter_raters(all_raters, pattern):
            raise InputError(f"--rater {pattern!r} matches none of its raters: {format_name_list(all_raters)}.")

    def select_first_match(clip: Clip) -> Clip:
        if not isinstance(clip, Recording) or not (raters := list_raters(clip)):
            return clip
        matches = next(filter(None, (_filter_raters(raters, pattern) for pattern in patterns)), [])
        if len(matches) > 1:
            raise InputError(f"--rater matches several raters of one recording: {format_name_list(matches)}.")
        return select_rater(clip, matches[0]) if matches else replace(clip, intervals=[], scored_ranges=[])

    return list(map(select_first_match, clips))


def _filter_raters(raters: list[str], pattern: str) -> list[str]:
    names, key = {rater: casefold_name(rater) for rater in raters}, casefold_name(pattern)
    return [rater for rater, name in names.items() if name == key or fnmatchcase(name, key)]


def validate_single_rater(annotations: Annotations) -> Annotations:
    """Return ``annotations``, or raise ``InputError`` if one of its recordings has the labels of several raters."""
    for clip in annotations.clips:
        if len(raters := list_raters(clip)) > 1:
            raise InputError(
                f"{escape_control_characters(annotations.path)}: {escape_control_characters(clip.name)} has the labels "
                f"of several raters: {format_name_list(raters)}. Select one with --rater NAME. "
                "`mmskel check` gives their agreement."
            )
    return annotations


def compute_agreement(clips: Sequence[Clip]) -> dict[tuple[str, str], dict[int, Agreement]]:
    """Return the agreement of each pair of raters on each label that either gave to a frame that both have scored."""
    counts: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(4, int)))
    shared_frame_counts: dict[tuple[str, str], int] = defaultdict(int)
    for recording in (clip for clip in clips if isinstance(clip, Recording)):
        for pair in combinations(list_raters(recording), 2):
            ratings = [select_rater(recording, rater) for rater in pair]
            is_shared = ratings[0].get_scored_mask() & ratings[1].get_scored_mask()
            shared_frame_counts[pair] += int(is_shared.sum())
            for label in {*ratings[0].labels, *ratings[1].labels}:
                first, second = (
                    build_frame_mask((row for row in rating.intervals if row.label == label), len(is_shared))
                    for rating in ratings
                )
                counts[pair][label] += np.bincount((2 * first + second)[is_shared], minlength=4)
    return {
        pair: {
            label: Agreement(frame_count - int(cells[1:].sum()), *cells[1:].tolist())
            for label, cells in sorted(counts[pair].items())
            if cells[1:].any()
        }
        for pair, frame_count in shared_frame_counts.items()
    }
