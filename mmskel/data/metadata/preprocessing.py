"""The preprocessing and augmentation options. ``docs/reference/configs.md`` describes each."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

import msgspec

from mmskel import limits
from mmskel.data.metadata.base import ValidatedStruct
from mmskel.data.metadata.cleaning import LEGACY_CLEANING, CleaningConfig
from mmskel.errors import InputError
from mmskel.utils.validation import Probability, between

StreamName = Literal["joint", "bone", "joint_motion", "bone_motion"]
VoxelFeatures = Literal["occupancy", "person_and_joint", "person_joint"]  # the SC4D paper's strategies 1, 2 and 3
STREAMS: tuple[str, ...] = get_args(StreamName)
VOXEL_FEATURES: tuple[str, ...] = get_args(VoxelFeatures)

_JointWeights = tuple[Annotated[float, between(-1, 1)], ...]


def get_grid_shape(grid: int | Sequence[int]) -> tuple[int, ...]:
    """Validate the ``grid`` option, one size or four, and return the sizes along t, z, y and x."""
    sizes = tuple(grid) if isinstance(grid, Sequence) else (grid,) * 4
    if len(sizes) != 4:
        raise InputError(f"grid must be one size or four (t, z, y, x), got {grid!r}.")
    for size in sizes:
        limits.validate_integer_range("The grid size", size, 1, limits.MAX_GRID_SIZE)
    return sizes


class PreprocessConfig(ValidatedStruct, frozen=True):
    """The options that turn raw keypoints into a network's input.

    Checkpoints store them, so the default of a new option must reproduce the models that were stored without it.
    """

    stream: StreamName = "joint"
    max_persons: Annotated[int, between(1, limits.MAX_PERSONS)] = 2
    clip_len: Annotated[int, between(2, limits.MAX_CLIP_LEN)] | None = 64
    test_crop: Probability = 1.0
    num_clips: Annotated[int, between(1, limits.MAX_TEST_CLIPS)] = 1
    center: Literal["clip", "frame"] = "clip"
    center_joint: int | None = None
    center_on: Literal["first", "all"] = "first"
    facing: tuple[int, int] | None = None
    upright: tuple[int, int] | None = None
    up: Literal["y", "z"] = "y"
    scale: Literal["body", "metres", "box", "clip_box"] = "body"
    root_bone: bool = False
    bone_points: int | tuple[int, ...] = 0
    grid: int | tuple[int, ...] | None = None
    features: VoxelFeatures = "person_joint"
    dilation: Annotated[int, between(0, limits.MAX_DILATION)] = 0
    cues: bool = False
    body_axes: tuple[_JointWeights, _JointWeights] | None = None
    cleaning: CleaningConfig = LEGACY_CLEANING
    confidence_scale: Annotated[float, between(1e-30, 1e6)] | None = None
    # The options from here on are stored only if they differ from their default.
    frame_sampling: Literal["linear", "whole"] = "linear"
    max_travel: Annotated[float, between(0.01, 1e6)] | None = None
    core_bones: (
        Annotated[tuple[tuple[int, int], ...], msgspec.Meta(min_length=1, max_length=limits.MAX_JOINTS)] | None
    ) = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clip_len is not None:
            limits.validate_integer_range(
                "clip_len x num_clips", self.clip_len * self.num_clips, 2, 4 * limits.MAX_CLIP_LEN
            )
        elif self.frame_sampling == "whole":
            raise InputError("frame_sampling='whole' selects clip_len frames, but clip_len is None. Set clip_len.")
        if self.grid is not None:
            get_grid_shape(self.grid)
            if self.confidence_scale:
                raise InputError("Voxels have no channel for the confidence. With a grid, set confidence_scale=None.")
        if self.upright and not self.facing:
            raise InputError("upright requires facing. Set facing to the two joints of the shoulder line.")


class AugmentConfig(ValidatedStruct, frozen=True):
    """The random transforms of training. The defaults disable all of them. Checkpoints do not store these options."""

    crop: Probability = 1.0
    min_frames: int = 1
    ends: Annotated[float, between(0, 0.5)] = 0.0  # above 0.5, the start could pass the end
    warp: Probability = 0.0
    rotate: tuple[float, float, float] = (0.0, 0.0, 0.0)
    vertical_first: bool = False
    scale: tuple[float, float] = (1.0, 1.0)
    stretch: Probability = 0.0
    shift: float = 0.0
    cut: Probability = 0.0
    mirror: Probability = 0.0
    swap: Probability = 0.0
    after_voxel_scaling: bool = False
    mix_ratio: Probability = 0.0
    mix_weight: Probability = 0.6
    mixup_alpha: Annotated[float, between(0.01, 100)] | None = None
    dropped_joints: Probability = 0.0
    misplaced_joints: Probability = 0.0
    side_swaps: Probability = 0.0
    id_swaps: Probability = 0.0
    onlookers: Probability = 0.0
    dropped_confidence: Probability = 0.0

    @property
    def has_skeleton_mix(self) -> bool:
        """Whether clips are mixed by SkeletonMix, and not by plain mixup."""
        return bool(self.mix_ratio) and self.mixup_alpha is None

    @property
    def has_tracking_errors(self) -> bool:
        """Whether any error of a pose tracker is simulated."""
        return any((self.dropped_joints, self.misplaced_joints, self.side_swaps, self.id_swaps, self.onlookers))
