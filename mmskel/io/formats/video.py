"""Video files, whose keypoints MediaPipe estimates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.io.formats.poses import Pose, gather
from mmskel.io.options import ReadOptions
from mmskel.io.registry import file_format
from mmskel.io.video.estimator import get_estimator
from mmskel.io.video.extraction import extract_landmarks
from mmskel.io.video.following import Follower
from mmskel.io.video.frames import SUFFIXES, open_video


@file_format("video", *SUFFIXES)
def read_video(path: Path, options: ReadOptions) -> Clip:
    """Estimate and track all persons, in pixels. Each frame keeps its timestamp, since phones vary the frame rate."""
    estimator = get_estimator(options)
    times, counts, poses = extract_landmarks(path, estimator, options.max_frames)
    tracked_frames = map(Follower(estimator).push, np.split(poses, np.cumsum(counts)[:-1]))
    frames = [
        [Pose(pose, estimator.channels, track_id) for track_id, pose in poses_by_id.items()]
        for poses_by_id in tracked_frames
    ]
    video, clip_options = open_video(path), ReadOptions(options.layout, max_frames=options.max_frames)
    clip = gather(frames, range(len(frames)), clip_options, times - times[0] + video.container.start_seconds)
    return replace(
        clip,
        timebase=clip.timebase.with_default_fps(video.fps),
        estimator=estimator.name,
        format_description=estimator.name,
    )
