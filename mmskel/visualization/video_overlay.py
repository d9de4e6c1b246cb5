"""Rendering of skeletons and labels over a video."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.video.dependencies import import_video_dependency, suppress_native_stderr
from mmskel.io.video.frames import Video
from mmskel.layouts import Layout
from mmskel.utils.outputs import FIGURE, write_output
from mmskel.visualization.draw_context import CaptionProvider, draw_pose, load_font
from mmskel.visualization.stick_figure import TRUNK_COLORS

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG", ".webm": "VP80"}
_MAX_VIDEO_SIZE = 1920


def write_video_overlay(
    video: Video,
    clip: Clip,
    layout: Layout,
    get_title: CaptionProvider,
    track_captions: Mapping[str, CaptionProvider],
    path: Path,
) -> None:
    """Write a copy of ``video`` with skeletons and captions.

    Args:
        video: The source video.
        clip: The keypoints that were extracted from it.
        layout: Their joints and bones.
        get_title: Returns the caption in the corner for a frame number.
        track_captions: The caption above each track, by track name.
        path: The output file, which the caller has validated. Its suffix is a key of ``CODECS``.
    """
    from tqdm import tqdm

    cv2 = import_video_dependency("cv2")
    scale = min(1, _MAX_VIDEO_SIZE / max(video.size))
    width, height = (max(2, int(side * scale) // 2 * 2) for side in video.size)  # codecs need even dimensions
    frame_numbers = range(clip.timebase.get_frame_number(clip.keypoint.shape[1]))
    with (
        write_output(path, FIGURE) as file,
        tempfile.TemporaryDirectory() as directory,
        suppress_native_stderr() as terminal,
    ):
        # OpenCV cannot write to a file object, and takes the container format from the suffix.
        encoded_path = Path(directory, f"video{path.suffix.lower()}")
        writer = cv2.VideoWriter(
            encoded_path, cv2.VideoWriter.fourcc(*CODECS[encoded_path.suffix]), video.fps, (width, height)
        )
        if not writer.isOpened():
            raise InputError(f"This build of OpenCV cannot write {encoded_path.suffix} files. Try .mp4 or .avi.")
        try:
            progress = tqdm(frame_numbers, "Drawing", unit="frame", leave=False, file=terminal, disable=None)
            for frame_number, (_, rgb) in zip(progress, video.frames(), strict=False):
                image = Image.fromarray(rgb if scale == 1 else cv2.resize(rgb, None, fx=scale, fy=scale))
                frame_index = clip.timebase.find_index_at_frame(frame_number)
                frame_clip = clip.slice_frames(slice(frame_index, frame_index + 1))
                _annotate_frame(image, frame_clip, scale, layout, get_title, track_captions)
                writer.write(cv2.cvtColor(np.asarray(image)[:height, :width], cv2.COLOR_RGB2BGR))
        finally:
            writer.release()
        with encoded_path.open("rb") as source:
            shutil.copyfileobj(source, file)


def _annotate_frame(
    image: Image.Image,
    frame_clip: Clip,
    scale: float,
    layout: Layout,
    get_title: CaptionProvider,
    track_captions: Mapping[str, CaptionProvider],
) -> None:
    draw_context, text_size = ImageDraw.Draw(image), max(12, min(image.size) // 22)

    def draw_caption(text: str, x: float, y: float, color: str) -> None:
        font = load_font(text_size, text)
        x = max(4, min(x, image.width - draw_context.textlength(text, font) - 4))
        y = max(4, min(y, image.height - 1.5 * text_size))
        left, top, right, bottom = draw_context.textbbox((x, y), text, font)
        draw_context.rectangle((left - 4, top - 4, right + 4, bottom + 4), color)
        draw_context.text((x, y), text, "white", font)

    valid_mask = frame_clip.get_valid_mask()[:, 0]
    poses = np.where(valid_mask[..., None], frame_clip.keypoint[:, 0, :, :2] * scale, np.nan)
    for track, pose in zip(frame_clip.track_names or (), poses, strict=False):
        if np.isnan(pose).all():
            continue
        draw_pose(draw_context, pose, layout, int(track), max(2, min(image.size) // 120))
        if track in track_captions:
            left, top = np.nanmin(pose, 0)
            draw_caption(
                track_captions[track](frame_clip.timebase.first_frame),
                left,
                top - 2 * text_size,
                TRUNK_COLORS[int(track) % len(TRUNK_COLORS)],
            )
    if text := get_title(frame_clip.timebase.first_frame):
        draw_caption(text, text_size / 2, text_size / 2, "black")
