"""The table that ``test`` prints for recordings."""

from mmskel.utils.text import escape_control_characters, format_name_list
from mmskel_ext.tasks.metrics import EventResult
from mmskel_ext.tasks.metrics.base import Metrics

# For each metric: the two lines of its header, and its format specification.
_COLUMNS = {
    "actions": ("", "actions", ",.0f"),
    "events": ("", "events", ",.0f"),
    "detection_rate": ("", "detected", ".1%"),
    "false_events": ("", "false", ".3f"),
    "f1_50": ("F1 at", "0.5", ".3f"),
    "frame_accuracy": ("frames", "right", ".1%"),
    "frame_f1": ("frame", "F1", ".3f"),
    "count_error": ("count", "error", ".1%"),
    "duration_error": ("duration", "error", ".1%"),
    "live_detection_rate": ("live", "detected", ".1%"),
    "live_false_events": ("live", "false", ".3f"),
    "live_delay": ("live", "delay", "g"),
}


def print_event_table(summary_rows: list[tuple[str, Metrics]], result: EventResult) -> None:
    """Print the fused metrics of each class in ``result``, followed by the named ``summary_rows``."""
    named_metrics = [*((f"  {name}", metrics) for name, metrics in result.fused["by_class"].items()), *summary_rows]
    upper, lower, formats = zip(*_COLUMNS.values(), strict=True)
    rows = [("", *upper), (f"{len(result.recordings):,} recordings", *lower)]
    for name, metrics in named_metrics:
        values = zip(map(metrics.get, _COLUMNS), formats, strict=True)
        rows.append(
            (
                escape_control_characters(name),
                *("-" if value is None else format(value, spec) for value, spec in values),
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print("False events are counted for each true action. The delay is the median, in frames after an action's end.")
    if (calibration_error := result.fused["calibration_error"]) is not None:
        print(f"The calibration error of the event scores is {calibration_error:.3f}.")
    if empty_names := [tested.recording.name for tested in result.recordings if tested.recording.is_empty]:
        print(
            f"{len(empty_names)} of the recordings contain no person, and their actions count as missed: "
            f"{format_name_list(empty_names)}."
        )
