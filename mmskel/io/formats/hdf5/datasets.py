"""Access to HDF5 files, within the size limits and without following references to other files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.shape_validation import validate_value_count
from mmskel.errors import InputError
from mmskel.io.library_errors import convert_library_errors
from mmskel.utils.text import escape_control_characters

_BYTES_PER_VALUE = 8
_MAX_STRING_COUNT = 1_000_000


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Open the file at ``path`` as an ``h5py.File``. An exception in the block becomes an ``InputError``."""
    with convert_library_errors("HDF5"):
        import h5py

        with h5py.File(path, "r", locking=False) as file:  # Network file systems often lack locks.
            yield file


def get_member(group: Any, name: str) -> Any:
    """Return the dataset or subgroup ``name`` of ``group``. It must be stored in the same file."""
    import h5py

    if (link := group.get(name, getlink=True)) is None:
        raise InputError(f"the file lacks the dataset {name!r}. Export it again.")
    if isinstance(link, h5py.HardLink):
        member = group[name]
        if not isinstance(member, h5py.Dataset) or not (member.external or member.is_virtual):
            return member
    raise InputError(f"{name!r} is a link to other data, which is not followed. Save the data in the file itself.")


def read_dataset(dataset: Any) -> np.ndarray:
    """Read all of ``dataset``, after validating its declared size. Compression allows any size in a small file."""
    validate_value_count(dataset.size * max(dataset.dtype.itemsize // _BYTES_PER_VALUE, 1))
    try:
        return dataset[()]
    except OSError:
        _validate_filters(dataset)
        raise


def _validate_filters(dataset: Any) -> None:
    """Raise an ``InputError`` if ``dataset`` is compressed with a filter that h5py does not have."""
    import h5py

    properties = dataset.id.get_create_plist()
    for filter_id, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(filter_id):
            description = escape_control_characters(f"{name.decode(errors='replace')[:40]} (id {filter_id})".strip())
            raise InputError(
                f"the data is compressed with the HDF5 filter {description}, which h5py lacks. Save it uncompressed "
                "or with gzip: in pandas, load it with read_hdf and call to_hdf with complib='zlib'."
            )


def read_strings(group: Any, name: str) -> list[str]:
    """Read the dataset ``name`` of ``group`` as a list of strings."""
    dataset = get_member(group, name)
    if dataset.size > _MAX_STRING_COUNT:
        raise InputError(f"{name!r} has {dataset.size:,} entries, which is over the limit of {_MAX_STRING_COUNT:,}.")
    return list(map(decode_string, read_dataset(dataset).ravel().tolist()))


def decode_string(value: Any) -> str:
    """Return an attribute or dataset element as text. HDF5 writers store it as bytes, an array of bytes or a string."""
    value = value.tobytes() if isinstance(value, np.ndarray) else value
    return value.decode() if isinstance(value, bytes) else str(value)
