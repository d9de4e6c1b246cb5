"""``mmskel live``"""

import argparse
from collections.abc import Hashable, Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

from mmskel.cli.common import get_read_options
from mmskel.cli.predict import print_entry
from mmskel.data.timebase import Timebase
from mmskel.inference.file_prediction import serialize_segment
from mmskel.inference.frame_sources import assign_track_rows, open_stream
from mmskel.inference.live import LiveTracks
from mmskel.inference.model import Prediction, load_model
from mmskel.inference.windows import Segment


def run_command(args: argparse.Namespace) -> int:
    """Print each event when it has ended or, with ``--window``, each change of label, until Ctrl-C."""
    model = load_model(args.model, args.device).reading(**get_read_options(args))
    model.task.resolve_window(args.window, args.stride)
    frames, timebase = open_stream(model, args.source, args.fps)
    # The stream yields the layout's channels, so --channels, which describes the file, must not apply again.
    tracks = LiveTracks(model.reading().adapt_to(timebase), args.window, args.stride, timebase.frame_rate)
    inputs: Iterable[Mapping[Hashable, Any]] = (
        frames if args.each_person else ({None: persons} for persons in assign_track_rows(frames))
    )
    labels: dict[Hashable, str | None] = {}
    with closing(frames), suppress(KeyboardInterrupt):
        for index, poses in enumerate(inputs):
            predictions = tracks.push(poses)
            for track, prediction in predictions.items():
                _print_segments(prediction.events, track, timebase)
                if args.window and prediction.label != labels.get(track):
                    _print_segments([_create_frame_segment(prediction, index)], track, timebase)
            labels = {track: prediction.label for track, prediction in predictions.items()}
    for track, events in tracks.finish().items():
        _print_segments(events, track, timebase)
    return 0


def _create_frame_segment(prediction: Prediction, index: int) -> Segment:
    return Segment(
        index, index + 1, prediction.label, prediction.score, uncertain=prediction.uncertain, reason=prediction.reason
    )


def _print_segments(segments: Iterable[Segment], track: Hashable, timebase: Timebase) -> None:
    for segment in segments:
        print_entry(({} if track is None else {"track": track}) | serialize_segment(segment.apply_timebase(timebase)))
