"""The public result for a labeled range of frames."""

from dataclasses import dataclass, replace

from mmskel.data.timebase import Timebase


@dataclass(frozen=True)
class Segment:
    """A labeled range of a recording: a detected event, or merged positions of a sliding window.

    Args:
        start: The file's number for the first frame.
        end: The file's number for the frame after the last.
        label: The class name, or None if the frames have no person.
        score: The mean probability of that class over the frames.
        start_seconds: The start time, if the file has a frame rate or a time column.
        end_seconds: The end time, likewise.
        uncertain: Whether the label should not be relied on.
        reason: The cause, if ``uncertain`` is true.
        actor: The index of the acting person in the input, if the model was trained with actors.
        recipient: The index of the person whom ``actor`` acts on, if there is one.
    """

    start: int
    end: int
    label: str | None
    score: float
    start_seconds: float | None = None
    end_seconds: float | None = None
    uncertain: bool = False
    reason: str | None = None
    actor: int | None = None
    recipient: int | None = None

    def apply_timebase(self, timebase: Timebase) -> "Segment":
        """Convert ``start`` and ``end`` from array indices to the frame numbers and seconds of ``timebase``."""
        return replace(
            self,
            start=timebase.get_frame_number(self.start),
            end=timebase.get_frame_number(self.end),
            start_seconds=timebase.get_seconds(self.start),
            end_seconds=timebase.get_seconds(self.end),
        )
