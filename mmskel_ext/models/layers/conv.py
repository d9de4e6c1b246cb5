"""Ta-CNN's convolution, with its optional ReLU."""

from torch import Tensor, nn


class Conv(nn.Conv2d):
    """A convolution that preserves the height and width, with Xavier initialization.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The kernel's height and width, both odd.
        groups: The number of channel groups.
        bias: Whether to add a bias.
        relu: Whether a ReLU follows.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int],
        groups: int = 1,
        bias: bool = False,
        relu: bool = True,
    ) -> None:
        padding = kernel_size[0] // 2, kernel_size[1] // 2
        super().__init__(in_channels, out_channels, kernel_size, padding=padding, groups=groups, bias=bias)
        self.relu = relu
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        return x.relu_() if self.relu else x
