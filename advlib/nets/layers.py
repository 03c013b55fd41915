"""The layers that several networks share."""

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]


class Standardise(nn.Module):
    """Give each channel zero mean and unit variance on the images passed to :meth:`fit`."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int, spatial_axes: int = 2) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, *[1] * spatial_axes))
        self.register_buffer("std", torch.ones_like(self.mean))

    def fit(self, images: Tensor) -> None:
        std, mean = torch.std_mean(images, dim=(0, *range(2, images.ndim)))
        self.mean.copy_(mean.view_as(self.mean))
        self.std.copy_(torch.where(std > 1e-3, std, 1.0).view_as(self.std))  # a channel may be flat

    @property
    def is_fitted(self) -> bool:
        return bool(self.mean.any())

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, features: Tensor) -> Tensor:
        return self.shortcut(features) + self.branch(features)


class GlobalAverage(nn.Module):
    """Unlike ``AdaptiveAvgPool2d``, a plain mean has a deterministic gradient on CUDA."""

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(dim=(2, 3))


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def normalised_conv(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), relu()]
