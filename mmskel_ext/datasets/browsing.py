"""Drawing a dataset's clips for MMAction2's ``browse_dataset.py``, which records the ``imgs`` of a pipeline."""

from typing import Any

import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel_ext.datasets.layout_option import resolve_layout

_CAPTION_PADDING = ((24, 0), (0, 0), (0, 0))  # the tool writes the frame number at the top


class DrawSkeletons:
    """A transform that adds ``imgs``: the RGB frames of ``clip``, titled with its class in ``annotations``."""

    def __init__(self, annotations: Annotations) -> None:
        self.layout, self.classes = annotations.layout, annotations.classes

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        from mmskel.visualization.animation import draw_frames  # training does not need the drawing code

        clip: Clip = results["clip"]
        layout = resolve_layout("browse_dataset.py", self.layout, clip.keypoint.shape[2])
        title = self.classes[clip.label] if self.classes else f"class {clip.label}"
        images, _ = draw_frames(clip, layout, lambda _: title)
        return {
            **results,
            "imgs": [np.pad(np.asarray(image), _CAPTION_PADDING, constant_values=255) for image in images],
        }
