"""A synthetic timing set with NTU RGB+D 120's clip lengths and share of two-person clips, in MMAction2's format."""

import pickle
from pathlib import Path

import numpy as np

from mmskel_ext.datasets.synthetic import CLASSES, synthetic_clip


def write_timing_set(path: Path, count: int = 1484) -> Path:
    """Two thirds of the clips are in 'xset_train', and the rest in 'xset_val'."""
    rng, clips = np.random.default_rng(0), []
    for index in range(count):
        frames = int(np.clip(rng.lognormal(4.35, 0.35), 20, 300))
        action = CLASSES[-1] if rng.random() < 26 / 120 else CLASSES[rng.integers(len(CLASSES) - 1)]
        keypoint = synthetic_clip(action, rng, frames).astype(np.float16)
        clips.append({"frame_dir": f"clip{index}", "label": index % 120, "total_frames": frames, "keypoint": keypoint})
    names, train_count = [clip["frame_dir"] for clip in clips], count * 2 // 3
    path.write_bytes(
        pickle.dumps(
            {"split": {"xset_train": names[:train_count], "xset_val": names[train_count:]}, "annotations": clips}
        )
    )
    return path
