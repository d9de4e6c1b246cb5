"""The value of ``--columns``: the roles of columns whose meaning a file does not determine."""

import re
from typing import NamedTuple

from mmskel.errors import InputError
from mmskel.utils.text import casefold_name

KEYPOINTS, SKIP = "keypoints", "skip"
ROLES = ("frame", "time", "person", "hand", "joint", "label", "clip", "subject", SKIP)


class ColumnSpec(NamedTuple):
    """Column roles, by position or by header name.

    Args:
        leading: The roles of the columns before the keypoints.
        trailing: The roles of the columns after them.
        named: (case-folded header name, role) pairs. The specification is positional if there are none.
    """

    leading: tuple[str, ...] = ()
    trailing: tuple[str, ...] = ()
    named: tuple[tuple[str, str], ...] = ()

    def assign_roles(self, width: int, header: list[str] | None = None) -> dict[int, str]:
        """Return the role of each specified column index, for rows of ``width`` cells under ``header``."""
        if not self.named:
            if (count := len(self.leading) + len(self.trailing)) >= width:
                raise InputError(f"--columns lists {count} columns besides the keypoints, but a row has only {width}.")
            return dict(enumerate(self.leading)) | dict(enumerate(self.trailing, width - len(self.trailing)))
        names, role_by_name = [casefold_name(cell) for cell in header or ()], dict(self.named)
        for name in role_by_name:
            if name not in names:
                raise InputError(f"--columns names the column {name!r}, which the file does not have.")
        return {column: role_by_name[name] for column, name in enumerate(names) if name in role_by_name}


def parse_column_spec(text: str) -> ColumnSpec:
    """Parse ``text`` such as 'frame,person,keypoints', 'keypoints,skip:16' or 'image_name=clip,class=skip'."""
    names, roles = [], []
    for item in text.split(","):
        name, _, role = casefold_name(item).rpartition("=")
        repeated = re.fullmatch(rf"{SKIP}:(\d{{1,5}})", role)
        roles += [SKIP] * int(repeated[1]) if repeated and not name else [role.strip()]
        names.append(name.strip())
    keys = [role for role in roles if role != SKIP]
    if len(set(keys)) == len(keys):
        if all(names) and {*roles} <= {*ROLES}:
            return ColumnSpec(named=tuple(zip(names, roles, strict=True)))
        if not any(names) and {*roles} - {*ROLES} == {KEYPOINTS}:
            index = roles.index(KEYPOINTS)
            return ColumnSpec(tuple(roles[:index]), tuple(roles[index + 1 :]))
    raise InputError(
        f"--columns must list the columns in order, as in frame,person,{KEYPOINTS}, or by name, as in id=person, "
        f"got {text!r}. The roles are {', '.join(ROLES)}; only {SKIP} may repeat, also as {SKIP}:16."
    )
