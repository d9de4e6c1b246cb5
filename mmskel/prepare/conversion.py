"""Parallel reading of a source's clips."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.prepare.datasets.base import Item, Source
from mmskel.utils.system import MAX_PROCESSES, exit_with_parent, get_cpu_count
from mmskel.utils.text import error_context

_CHUNK_SIZE = 32


def read_source_clips(source: Source, workers: int | None = None) -> Iterator[list[Clip] | str]:
    """Yield, for each item of ``source`` in order, its clips or the message of the error that reading it raised.

    Args:
        source: The dataset.
        workers: The maximum number of processes. The default is the CPU count.
    """
    read_item = partial(_read_item, source.read_item, source.layout)
    workers = min(workers or get_cpu_count(), MAX_PROCESSES, len(source.items) // _CHUNK_SIZE)
    if workers <= 1:
        yield from map(read_item, source.items)
        return
    pool = ProcessPoolExecutor(workers, initializer=exit_with_parent)
    try:
        yield from pool.map(read_item, source.items, chunksize=_CHUNK_SIZE)
    finally:
        pool.shutdown(cancel_futures=True)


def _read_item(read_item: Callable[[Item, Layout], Clip | list[Clip]], layout: Layout, item: Item) -> list[Clip] | str:
    try:
        with error_context(item):
            try:
                clips = read_item(item, layout)
            except OSError as error:
                raise InputError(f"{error.strerror or error}.") from None
    except InputError as error:
        return str(error)
    clips = clips if isinstance(clips, list) else [clips]
    if item.label >= 0:
        for clip in clips:
            clip.label = item.label
    return clips
