"""The contents of an annotation file: clips, splits, layout and class names."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mmskel.data.clip import Clip
from mmskel.data.task_name import TaskName
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.utils.shell import quote_argument
from mmskel.utils.text import escape_control_characters, format_name_list


@dataclass(eq=False)
class Annotations:
    """A validated annotation file.

    Args:
        path: The file.
        clips: Its clips or recordings, in file order.
        splits: The clip names of each split.
        layout: The stored layout. MMAction2's own files have none.
        classes: The stored class names. MMAction2's own files have none.
        extras: The other keys of a clip's record, such as ``img_shape``, by clip index.
        stored_split_settings: The settings with which ``prepare`` drew the splits, in their stored form.
    """

    path: Path
    clips: list[Clip]
    splits: dict[str, list[str]]
    layout: Layout | None = None
    classes: list[str] | None = None
    extras: dict[int, dict[str, Any]] = field(default_factory=dict)
    stored_split_settings: str | None = None

    @cached_property
    def num_classes(self) -> int:
        """The number of class names, or else the highest label plus one."""
        return len(self.classes) if self.classes else max(clip.label for clip in self.clips) + 1

    @property
    def task_name(self) -> TaskName:
        """The task that the labels are for."""
        return self.clips[0].task_name

    def get_split_indices(self, split: str | None) -> list[int]:
        """Return the indices in ``clips`` of the clips of ``split``, in file order. None selects all clips."""
        if split is None:
            return list(range(len(self.clips)))
        split_names = set(self.splits.get(split, ()))
        clip_indices = [index for index, clip in enumerate(self.clips) if clip.name in split_names]
        if clip_indices:
            return clip_indices
        all_names = {clip.name for clip in self.clips}
        nonempty_splits = [name for name, members in self.splits.items() if not all_names.isdisjoint(members)]
        problem = f"has no clips in its split '{split}'" if split in self.splits else f"has no split '{split}'"
        hint = f"Draw splits with `mmskel prepare files {quote_argument(self.path)} --layout NAME -o FILE.pkl`."
        if nonempty_splits:
            hint = f"Its splits with clips are: {format_name_list(nonempty_splits, 30)}."
        raise InputError(f"{escape_control_characters(self.path)} {problem}. {hint}")
