"""CAG and VAG (Xu et al., AAAI 2022, sections 3.2 and 3.4): map, attend, group, map.

The paper's table gives no activations. There is a ReLU after each mapping and after each grouped convolution,
before their sum, and no biases.
"""

from collections.abc import Sequence

from mmaction.registry import MODELS
from torch import Tensor, nn

from mmskel import limits
from mmskel.errors import InputError
from mmskel.utils.validation import convert_option
from mmskel_ext.models.layers.conv import Conv

WIDTH = 32
_MAX_INNER_WIDTH = 1024


def _resolve_width(width: int | None, out_channels: int, groups: int, is_grouped: bool) -> int:
    """Return the inner width: ``width``, or else the largest multiple of ``groups`` that the default allows."""
    if width is None:
        max_width = max(WIDTH, out_channels)
        limits.validate_integer_range("groups", groups, 1, max_width)
        return max_width // groups * groups
    limits.validate_integer_range("width", width, 1, _MAX_INNER_WIDTH)
    if is_grouped and width % groups:
        raise InputError(
            f"width must be a multiple of groups={groups}, such as {width + -width % groups}, got {width}."
        )
    return width


def _parse_kernel_size(kernel_size: int | Sequence[int]) -> tuple[int, int]:
    sizes = convert_option("kernel_size", kernel_size, int | tuple[int, int])
    sizes = (sizes, sizes) if isinstance(sizes, int) else sizes
    if not all(size in range(1, limits.MAX_KERNEL_SIZE + 1, 2) for size in sizes):
        raise InputError(f"kernel_size must be odd and from 1 to {limits.MAX_KERNEL_SIZE}, got {kernel_size!r}.")
    return sizes


class ChannelAttention(nn.Module):
    """Squeeze and excitation without reduction: scales each channel of (N, C, H, W) by its ``gate``."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeeze, excite = (nn.Linear(channels, channels, bias=False) for _ in range(2))
        self.gate = nn.Sequential(squeeze, nn.ReLU(), excite, nn.Sigmoid())
        for layer in (squeeze, excite):
            nn.init.xavier_uniform_(layer.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[..., None, None]


class MapAttendGroupMap(nn.Module):
    """(N, in_channels, H, W) -> (N, out_channels, H, W).

    ``attention``, ``mapping`` and ``grouping`` ('dual', 'single' or 'none') are the rows of the paper's Table 2.
    With all three off this is the strong baseline's plain convolution.
    """

    kernel: tuple[int, int]
    default_groups: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int = 32,
        groups: int | None = None,
        attention: bool = True,
        mapping: bool = True,
        grouping: str = "dual",
        width: int | None = None,
        kernel_size: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        groups = self.default_groups if groups is None else groups
        limits.validate_integer_range("groups", groups, 1, _MAX_INNER_WIDTH)
        if grouping not in ("dual", "single", "none"):
            raise InputError(f"grouping must be 'dual', 'single' or 'none', got {grouping!r}.")
        if grouping == "dual" and groups % 2:
            raise InputError(
                f"groups must be even with grouping='dual', whose 1x1 convolution halves it, got {groups}."
            )
        if grouping != "none" and not mapping:
            raise InputError(f"grouping={grouping!r} requires mapping=True. With mapping=False, set grouping='none'.")
        if width is not None and not mapping:
            raise InputError(f"width={width} is the mappings' width, but this module has no mapping. Omit width.")
        if kernel_size is not None:
            self.kernel = _parse_kernel_size(kernel_size)
        width = _resolve_width(width, out_channels, groups, grouping != "none") if mapping else in_channels
        self.lift = Conv(in_channels, width, (1, 1)) if mapping else None
        self.attention = ChannelAttention(width) if attention else None
        if mapping:
            self.fine = Conv(width, width, self.kernel, 1 if grouping == "none" else groups)
        else:
            self.fine = Conv(width, out_channels, self.kernel, bias=True, relu=False)
        self.coarse = Conv(width, width, (1, 1), groups // 2) if grouping == "dual" else None
        self.project = Conv(width, out_channels, (1, 1)) if mapping else None

    def forward(self, x: Tensor) -> Tensor:
        if self.lift is not None:
            x = self.lift(x)
        if self.attention is not None:
            x = self.attention(x)
        x = self.fine(x) if self.coarse is None else self.fine(x) + self.coarse(x)
        return x if self.project is None else self.project(x)


@MODELS.register_module()
class CAG(MapAttendGroupMap):
    """Coordinate-aware grouping: (N, in_channels, T, V) -> (N, out_channels, T, V).

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        groups: The groups of the main convolution, ten by default. The parallel 1x1 convolution has half as many.
        attention: Whether to weight the channels by squeeze and excitation.
        mapping: Whether to add a 1x1 convolution before and after. Grouping requires them.
        grouping: ``dual`` sums both grouped convolutions, ``single`` has only the first, and ``none`` leaves that
            one ungrouped.
        width: The channels between the two mappings, a multiple of ``groups``. By default it is the largest multiple
            up to ``out_channels``, or up to 32 if that is more.
        kernel_size: The main convolution's kernel, one odd size or two; (3, 1) by default.
    """

    kernel = (3, 1)
    default_groups = 10


@MODELS.register_module()
class VAG(MapAttendGroupMap):
    """Virtual-part-aware grouping: (N, V, T, channels) -> (N, out_channels, T, channels).

    It takes the arguments of ``CAG``. The joints are its ``in_channels``, and by default it has a 3x3 kernel and
    six groups.
    """

    kernel = (3, 3)
    default_groups = 6
