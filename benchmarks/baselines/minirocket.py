"""Accuracy and time baseline for small data: MiniRocket (Dempster et al., 2021), from the aeon package.

    python minirocket.py ANN_FILE TRAIN_SPLIT TEST_SPLIT [TRAIN_SPLIT TEST_SPLIT ...]

Joints and bones are resampled to 32 frames, centred on the first frame's root and divided by the mean bone length.
Prints one JSON line: top-1 in percent, as the mean over the pairs of splits, and the CPU seconds of all fitting, after
Numba's compilation. aeon wants an older Numba, so give it a venv of its own: pip install aeon ./light
"""
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

from mmskel.io.annotations.storage import load_annotations

FRAMES = 32


def series(clip, bones, persons):
    """(M, T, V, C) -> (channels, FRAMES). Persons lie side by side. All-zero joints are missing, and are interpolated."""
    clip = np.concatenate([clip[min(person, len(clip) - 1)] for person in range(persons)], 1).astype(float)
    bones = np.concatenate([bones + person * clip.shape[1] // persons for person in range(persons)])
    seen, frames = clip.any(-1), np.arange(len(clip))
    whole = seen[:, bones[:, 0]] & seen[:, bones[:, 1]]
    lengths = np.linalg.norm(clip[:, bones[:, 0]] - clip[:, bones[:, 1]], axis=-1)[whole]
    points = np.tile(clip[seen].mean(0), (FRAMES, clip.shape[1], 1))
    for joint, axis in np.ndindex(clip.shape[1:]):
        at = seen[:, joint]
        if at.any():
            points[:, joint, axis] = np.interp(np.linspace(0, frames[-1], FRAMES), frames[at], clip[at, joint, axis])
    points = (points - points[0, bones[0, 0]]) / (lengths.mean() if lengths.size else 1)
    return np.concatenate([points, points[:, bones[:, 1]] - points[:, bones[:, 0]]], 1).reshape(FRAMES, -1).T


def load(annotations, split):
    bones, persons = np.array(annotations.layout.bones), max(len(clip.keypoint) for clip in annotations.clips)
    clips = [annotations.clips[at] for at in annotations.indices(split) if not annotations.clips[at].empty]
    return np.array([series(clip.keypoint, bones, persons) for clip in clips]), np.array([clip.label for clip in clips])


def main():
    warnings.simplefilter("ignore")
    annotations, scores, seconds = load_annotations(Path(sys.argv[1])), [], 0
    for train, test in zip(sys.argv[2::2], sys.argv[3::2]):
        x, y = load(annotations, train)
        MiniRocketClassifier().fit(x[::20], y[::20])
        start = time.process_time()
        model = MiniRocketClassifier(random_state=0).fit(x, y)
        seconds += time.process_time() - start
        scores.append(model.score(*load(annotations, test)))
    print(json.dumps(dict(top1=100 * np.mean(scores), seconds=seconds)))


if __name__ == "__main__":
    main()
