"""The implementation of ``mmskel show clip``."""

from bisect import bisect_right
from pathlib import Path
from typing import Any

from mmskel import limits
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.inference.model import Model, Prediction, load_model
from mmskel.inference.windows import Segment
from mmskel.io.files import read_clip
from mmskel.io.options import build_read_options
from mmskel.io.video.frames import is_video, open_video
from mmskel.layouts import get_layout
from mmskel.utils.logging import logger
from mmskel.utils.outputs import FIGURE, reserve_output
from mmskel.utils.text import escape_control_characters, format_name_list
from mmskel.visualization.animation import write_animation
from mmskel.visualization.draw_context import CaptionProvider, format_display_name
from mmskel.visualization.video_overlay import CODECS, write_video_overlay


def show_clip(
    file: Path,
    output: Path | None = None,
    model: Path | None = None,
    layout: str | None = None,
    window: int | None = None,
    each_person: bool = False,
    device: str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> Path:
    """Animate the skeletons of a file as a GIF, or draw them over its video.

    Args:
        file: A keypoint file or a video.
        output: By default clip.gif, or NAME_skeleton.mp4 for a video.
        model: Adds this model's predictions as captions.
        layout: A layout name or JSON file; required without ``model``.
        window: Label segments with a sliding window of this many frames.
        each_person: Label each tracked person separately; for video output only.
        device: The device for ``model``.
        fps: The frame rate of a file that has none.
        overwrite: Replace ``output`` even if it is an input or a user's file.
        **read_options: The arguments of ``Model.reading``.

    Returns:
        The output path.
    """
    limits.validate_fps("--fps", fps)
    output = output or Path(f"{file.stem}_skeleton.mp4" if is_video(file) else "clip.gif")
    suffixes, is_video_output = [".gif", *(CODECS if is_video(file) else ())], output.suffix.lower() != ".gif"
    if output.suffix.lower() not in suffixes:
        raise InputError(
            f"--output for {escape_control_characters(file)} must end in {format_name_list(suffixes)}, "
            f"got {escape_control_characters(output)}."
        )
    if each_person and not is_video_output:
        raise InputError("--each-person needs video output. Pass a video as FILE, and -o FILE.mp4.")
    with reserve_output(output, FIGURE, [file, model, layout], overwrite):
        track_captions: dict[str, CaptionProvider] = {}
        if model is not None:
            predictor = load_model(model, device).reading(**read_options)
            clip = predictor.read_clip(
                file,
                limits.MAX_RECORDING_FRAMES if predictor.task.predicts_intervals(window) else limits.MAX_CLIP_FRAMES,
            )
            clip = predictor.apply_default_fps(clip, fps)
            clip_layout, get_title = (
                predictor.layout,
                _create_constant_caption("") if each_person else _create_label_caption(predictor, clip, window),
            )
            for person in clip.split_by_track() if each_person else ():
                track_captions |= dict.fromkeys(
                    person.track_names or (), _create_label_caption(predictor, person, window)
                )
        elif layout is not None and window is None and not each_person:
            options = build_read_options(get_layout(layout), **read_options)
            clip = read_clip(file, options, limits.MAX_RECORDING_FRAMES)
            clip.timebase = clip.timebase.with_default_fps(fps)
            for message in clip.timebase.format_warnings(file):
                logger.warning(message)
            clip_layout, get_title = options.layout, _create_constant_caption("" if is_video_output else file.name)
        else:
            raise InputError(
                "Pass --model MODEL to draw the clip with predictions, or only --layout to draw it without."
            )
        if is_video_output:
            write_video_overlay(open_video(file), clip, clip_layout, get_title, track_captions, output)
        else:
            write_animation(clip, clip_layout, get_title, output)
    return output


def _create_constant_caption(text: str) -> CaptionProvider:
    return lambda frame_number: text


def _create_label_caption(model: Model, clip: Clip, window: int | None) -> CaptionProvider:
    if not model.task.predicts_intervals(window):
        return _create_constant_caption(_format_prediction(model.predict(clip)))
    segments = list(model.segments(clip, window))

    def get_caption(frame_number: int) -> str:
        index = bisect_right(segments, frame_number, key=lambda segment: segment.end)
        return (
            _format_prediction(segments[index])
            if index < len(segments) and segments[index].start <= frame_number
            else ""
        )

    return get_caption


def _format_prediction(prediction: Prediction | Segment) -> str:
    return (
        "(nobody)"
        if prediction.label is None
        else f"{format_display_name(prediction.label, 28)}  {prediction.score:.0%}"
    )
