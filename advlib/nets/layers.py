"""The parts that advlib's networks share."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advlib.store.migrate import upgrade_whitening

Shape = tuple[int, ...]
Factory = Callable[[Shape, int], nn.Module]


class Standardise(nn.Module):
    """Give each channel zero mean and unit variance on the input that it gets in ``fit``."""

    def __init__(self, channels: int, spatial_axes: int = 2) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(channels, *[1] * spatial_axes))
        self.std = nn.Buffer(torch.ones_like(self.mean))

    def fit(self, images: Tensor) -> None:
        std, mean = torch.std_mean(images, dim=(0, *range(2, images.ndim)))
        self.mean.copy_(mean.view_as(self.mean))
        flat = std <= 2 * torch.finfo(std.dtype).eps * mean.abs()  # it varies by rounding alone
        self.std.copy_(torch.where(flat, 1.0, std).view_as(self.std))

    def is_fitted(self) -> bool:
        return bool(self.mean.any() or (self.std != 1).any())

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
        # Its gradient then has the channels last, as the layers before it do, which saves copies.
        return features.movedim(1, -1).mean(dim=(1, 2))


class WhitenPatches(nn.Module):
    """Write each 4 x 4 patch, one every ``stride`` pixels, in their covariance's eigenvectors.

    :meth:`fit` finds them, and divides each by ``sqrt(eigenvalue + ridge)``. So a small ridge lifts
    the directions in which images hardly vary, and that is where small perturbations show.

    In evaluation mode each is also multiplied by ``eigenvalue / (eigenvalue + mute)``. A student
    learns to rely on the faintest directions, and in clean images those hold little but noise.
    """

    SIDE = 4
    MOST_PIXELS = 2**22  # from which the covariance is estimated

    def __init__(self, channels: int, ridge: float, mute: float = 0.0, stride: int = 2) -> None:
        super().__init__()
        self.stride = stride
        self.ridge = ridge
        self.mute = mute
        outputs = channels * self.SIDE**2
        self.outputs = outputs
        self.filters = nn.Buffer(torch.eye(outputs).view(-1, channels, self.SIDE, self.SIDE))
        self.offsets = nn.Buffer(torch.zeros(outputs))
        self.gains = nn.Buffer(torch.ones(outputs, 1, 1), persistent=bool(mute))
        self.register_load_state_dict_pre_hook(upgrade_whitening)

    def fit(self, images: Tensor) -> None:
        # On the CPU, so that every device gets the same filters. Some have no float64.
        every = math.ceil(images[:, 0].numel() / self.MOST_PIXELS)
        by_image = F.unfold(images[::every].cpu(), self.SIDE, stride=self.stride)
        patches = by_image.transpose(0, 1).flatten(1).double()
        variances, directions = torch.linalg.eigh(patches.cov(correction=0))
        variances = variances.clamp_min(0)
        scales = (variances + self.ridge).rsqrt()
        scales /= (variances * scales**2).mean().clamp_min(1e-14).sqrt()  # unit variance on average
        filters = directions.T * scales[:, None]
        self.filters.copy_(filters.reshape(self.filters.shape))
        self.offsets.copy_(-filters @ patches.mean(dim=1))
        if self.mute:
            self.gains.copy_((variances / (variances + self.mute)).view_as(self.gains))

    def is_fitted(self) -> bool:
        return bool(self.offsets.any())

    def forward(self, images: Tensor) -> Tensor:
        # bfloat16 would round a bright pixel by a quarter of a typical perturbation.
        with torch.autocast(images.device.type, enabled=False):
            patches = F.conv2d(images, self.filters, self.offsets, self.stride)
        return patches * self.gains if self.mute and not self.training else patches


relu = partial(nn.ReLU, inplace=True)


def normalised_conv(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), relu()]
