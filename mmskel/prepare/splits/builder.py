"""The splits of a user's own data: from its directories if it has split directories, and otherwise drawn."""

import re
from collections.abc import Mapping, Sequence

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.splits import find_canonical_subjects, find_missing_classes, group_subjects_by_separators
from mmskel.errors import InputError
from mmskel.prepare.datasets.base import Splits, build_protocol_splits
from mmskel.prepare.splits.holdout import Holdout
from mmskel.utils.text import escape_control_characters, format_name_list


class SplitBuilder:
    """Builds the splits according to the options of ``prepare``, and collects ``messages`` for the user.

    Args:
        val_fraction: The expected fraction of clips or subjects in val, if it is drawn.
        seed: The seed of that draw.
        subject_pattern: A regular expression whose one group matches the subject in a clip's name.
        previous: The file that is being replaced.
    """

    def __init__(
        self, val_fraction: float, seed: int, subject_pattern: str | None, previous: Annotations | None
    ) -> None:
        if not 0 <= val_fraction < 1:
            raise InputError(f"--val-fraction must be between 0 and 1, excluding 1, but is {val_fraction}.")
        self.subject_pattern, self.holdout = subject_pattern, Holdout(val_fraction, seed, None, previous)
        self.messages: list[str] = []
        self.resolve_subjects([])

    def resolve_subjects(self, clip_names: Sequence[str]) -> None:
        """Match ``subject_pattern`` in each of ``clip_names``, or raise an ``InputError``."""
        pattern = self.subject_pattern
        self.holdout.subjects = None if pattern is None else _match_subjects(pattern, clip_names)

    def build_splits(self, clips: list[Clip], classes: Sequence[str], split_by_name: Mapping[str, str]) -> Splits:
        """Return all splits, and set each clip's ``subject``.

        Args:
            clips: The labeled clips. An empty one is in a split only if it is tested.
            classes: The class names.
            split_by_name: 'train', 'val' or 'test' for each clip name. If none has 'val', val is drawn from train.
        """
        self.resolve_subjects([clip.name for clip in clips])
        holdout, previous = self.holdout, self.holdout.previous
        self._assign_subjects(clips)
        test_names, predefined_val = (
            [clip.name for clip in clips if split_by_name[clip.name] == split] for split in ("test", "val")
        )
        if previous and previous.stored_split_settings is None and not predefined_val and holdout.val_fraction:
            self.messages.append(
                f"Clips keep the splits that they had in {escape_control_characters(previous.path)}. "
                "Delete it to draw new splits."
            )
        clips = [clip for clip in clips if split_by_name[clip.name] != "test"]
        empty_clips = {clip for clip in clips if clip.is_empty}
        nonempty_clips = [clip for clip in clips if clip not in empty_clips]
        val_names = set(predefined_val) or holdout.draw_val(nonempty_clips)
        if not predefined_val:
            val_names |= holdout.draw_empty_val(list(empty_clips), nonempty_clips, val_names)
        clips = [clip for clip in clips if clip not in empty_clips or clip.name in val_names]
        dev_val_names = holdout.draw_dev_val([clip for clip in clips if clip.name not in val_names])
        splits = build_protocol_splits("", clips, lambda name: name not in val_names, dev_val_names.__contains__)
        if test_names:
            splits["test"] = test_names
        self._report_class_coverage(nonempty_clips, classes, val_names, is_drawn=not predefined_val)
        self._report_data_leakage(splits)
        return splits

    def _assign_subjects(self, clips: Sequence[Clip]) -> None:
        """Store one spelling of each subject. A clip keeps its previous one, which its stored folds depend on."""
        subjects, previous = self.holdout.subjects or {}, self.holdout.previous
        spellings = find_canonical_subjects(subjects.values())
        previous_subjects = {clip.name: clip.subject for clip in previous.clips} if previous else {}
        for clip in clips:
            subject = subjects.get(clip.name)
            clip.subject = subject and (subject if previous_subjects.get(clip.name) == subject else spellings[subject])

    def _report_data_leakage(self, splits: Splits) -> None:
        """Report the subjects that a test split shares with train, and leakage that the previous file preserves."""
        subjects, previous = self.holdout.subjects or {}, self.holdout.previous
        spellings = find_canonical_subjects(subjects.values())
        for split in ("val", "test") if subjects else ():
            train_subjects, test_subjects = (
                {spellings[subjects[name]] for name in splits.get(key, ())} for key in ("train", split)
            )
            if leaked := sorted(train_subjects & test_subjects):
                self.messages.append(
                    f"Warning: these subjects are in both train and {split} (data leakage): {format_name_list(leaked)}."
                )
        if groups := group_subjects_by_separators(subjects.values()):
            names = format_name_list(" and ".join(f"'{subject}'" for subject in group) for group in groups)
            self.messages.append(
                f"Warning: these subjects differ only in separators, and count as different persons: {names}. "
                "If they are one person, rename the files and prepare to a new file, to prevent data leakage."
            )
        if previous and (conflicts := [name for names in self.holdout.conflicts.values() for name in names]):
            self.messages.append(
                f"Warning: {format_name_list(conflicts, 3)} stay held out as in "
                f"{escape_control_characters(previous.path)}, although a duplicate or their subject is in training. "
                "Delete that file to draw new splits, and train again."
            )

    def _report_class_coverage(
        self, clips: list[Clip], classes: Sequence[str], val_names: set[str], is_drawn: bool
    ) -> None:
        """Report the classes that val lacks and the clips that were reassigned, with a seed that avoids both."""
        missing_classes = find_missing_classes((clip for clip in clips if clip.name in val_names), classes)
        if reassigned := self.holdout.reassigned.get("val"):
            self.messages.append(
                f"The dataset is so small that {format_name_list(reassigned, 3)} changed splits, "
                "to fill val and train every "
                "class. That assignment is kept only while -o names the same file."
            )
        if not (val_names or self.holdout.val_fraction):
            self.messages.append("With --val-fraction 0 the split val is empty, so `mmskel test` needs other clips.")
        elif not val_names:
            self.messages.append(
                "Warning: the split val is empty. Each class needs two clips, or with --subject two subjects."
            )
        elif missing_classes:
            self.messages.append(
                f"Warning: val lacks these classes, so no test measures them: {format_name_list(missing_classes)}."
            )
        if not (is_drawn and val_names and (reassigned or missing_classes)):
            return
        if (seed := self.holdout.find_seed_covering_all_classes(clips)) is None:
            self.messages.append(
                "To test every class, add clips, raise --val-fraction, or create train and val directories."
            )
        else:
            self.messages.append(
                f"A new draw with --seed {seed} has every class in both train and val. "
                "Give it another -o, train again, and keep that seed."
            )


def validate_training_classes(clips: Sequence[Clip], classes: Sequence[str], split_by_name: Mapping[str, str]) -> None:
    """Raise an ``InputError`` if one of ``classes`` labels none of the ``clips`` whose split is 'train'."""
    train_clips = (clip for clip in clips if split_by_name[clip.name] == "train" and not clip.is_empty)
    if missing_classes := find_missing_classes(train_clips, classes):
        raise InputError(
            f"These classes have no training example: {format_name_list(missing_classes)}. "
            "Check their spelling, and that their files contain a person."
        )


def _match_subjects(pattern: str, clip_names: Sequence[str]) -> dict[str, str]:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--subject '{escape_control_characters(pattern)}' is not a valid regular expression: {error}."
        ) from None
    if regex.groups != 1:
        raise InputError(
            "--subject needs exactly one group in parentheses, "
            f"but '{escape_control_characters(pattern)}' has {regex.groups}. "
            r"Put it around the subject, as in '_s(\d+)_'."
        )
    subjects = {}
    for name in clip_names:
        match = regex.search(name)
        if match is None or not match[1]:
            raise InputError(
                f"--subject '{pattern}' finds no subject in '{escape_control_characters(name)}'. "
                "It must match every clip."
            )
        subjects[name] = match[1]
    return subjects
