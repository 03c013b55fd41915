"""Networks on whitened patches, which learn from small perturbations in a few epochs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advlib.classifier import evaluating
from advlib.nets.layers import GlobalAverage, Residual, Shape, normalised_conv, relu

DEEP = "64 96p r 192p r"


class WhitenPatches(nn.Module):
    """Write each 4 x 4 patch, at a stride of 2, in the eigenvectors of the patches' covariance.

    :meth:`fit` finds them, and divides each by ``sqrt(eigenvalue + ridge)``. So a small ridge lifts
    the directions in which images hardly vary, and that is where small perturbations show.

    In evaluation mode each is also multiplied by ``eigenvalue / (eigenvalue + mute)``. A student
    learns to lean on the faintest directions, and in clean images those hold little but noise.
    """

    SIDE, STRIDE, MOST_PIXELS = 4, 2, 2**22
    filters: Tensor
    offsets: Tensor
    volumes: Tensor

    def __init__(self, channels: int, ridge: float, mute: float = 0.0) -> None:
        super().__init__()
        self.ridge, self.mute, self.outputs = ridge, mute, channels * self.SIDE**2
        self.register_buffer(
            "filters", torch.eye(self.outputs).view(-1, channels, *[self.SIDE] * 2)
        )
        self.register_buffer("offsets", torch.zeros(self.outputs))
        self.register_buffer("volumes", torch.ones(self.outputs, 1, 1), persistent=bool(mute))

    def fit(self, images: Tensor) -> None:
        sample = images[:: math.ceil(images[:, 0].numel() / self.MOST_PIXELS)]
        patches = (
            F.unfold(sample, self.SIDE, stride=self.STRIDE).transpose(0, 1).flatten(1).double()
        )
        variances, directions = torch.linalg.eigh(patches.cov(correction=0))
        variances = variances.clamp_min(0)
        gains = (variances + self.ridge).rsqrt()
        gains /= (variances * gains**2).mean().clamp_min(1e-6).sqrt()  # unit variance on average
        filters = directions.T * gains[:, None]
        self.filters.copy_(filters.reshape(self.filters.shape))
        self.offsets.copy_(-filters @ patches.mean(dim=1))
        if self.mute:
            self.volumes.copy_((variances / (variances + self.mute)).view_as(self.volumes))

    @property
    def is_fitted(self) -> bool:
        return bool(self.offsets.any())

    def forward(self, images: Tensor) -> Tensor:
        # bfloat16 would round a bright pixel by a quarter of a typical perturbation.
        with torch.autocast(images.device.type, enabled=False):
            patches = F.conv2d(images, self.filters, self.offsets, self.STRIDE)
        return patches * self.volumes if self.mute and not self.training else patches


class Committee(nn.ModuleList):
    """Members learn alone, each from its own part of every batch. Their logits then vote."""

    def __init__(self, members: list[nn.Module], votes: list[float]) -> None:
        super().__init__(members)
        self.votes = votes

    def forward(self, images: Tensor) -> Tensor:
        if self.training:
            parts = zip(self, images.tensor_split(len(self)), strict=True)
            return torch.cat([member(part) for member, part in parts])
        ballots = [vote * member(images) for member, vote in zip(self, self.votes, strict=True)]
        return torch.stack(ballots).sum(dim=0)


class FourViews(nn.Module):
    """Outside training, average the logits of an image, its mirror, and a shifted copy of each."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        if self.training:
            return self.network(images)
        padded = F.pad(images, [1] * 4, "reflect")
        views = images, images.flip(3), padded[..., :-2, :-2], padded[..., 2:, 2:].flip(3)
        return torch.stack([self.network(view) for view in views]).mean(dim=0)


def _patch_layers(
    shape: Shape, whiten: WhitenPatches, blocks: str, norm: bool = True
) -> nn.Sequential:
    """``whiten``, and then a block for each word of ``blocks``.

    A number is the width of a convolution: 1 x 1 for the first, and then 3 x 3. A ``p`` after it
    pools, unless the picture is already small. ``r`` is a residual pair of convolutions.
    """
    if min(shape[1:]) < WhitenPatches.SIDE:
        raise ValueError(f"patchnet needs images of at least 4 x 4 pixels; got {shape[1:]}")
    layers, width, side = nn.Sequential(whiten), whiten.outputs, min(shape[1:]) // 2 - 1
    for place, block in enumerate(blocks.split()):
        if block == "r":
            layers.append(Residual(*normalised_conv(width, width), *normalised_conv(width, width)))
            continue
        outputs, kernel = int(block.rstrip("p")), 3 if place else 1
        layers.append(nn.Conv2d(width, outputs, kernel, padding=kernel // 2, bias=not norm))
        # Pooling comes before the batch norm, which then has a quarter of the work.
        if block.endswith("p") and side >= 4:
            layers.append(nn.MaxPool2d(2))
            side //= 2
        layers.extend([nn.BatchNorm2d(outputs), relu()] if norm else [relu()])
        width = outputs
    return layers


def _features(layers: nn.Module, shape: Shape) -> int:
    with torch.no_grad(), evaluating(layers):
        return layers(torch.zeros(1, *shape)).numel()


def patchnet(
    shape: Shape, classes: int, ridge: float, blocks: str = "64 64p 128p 128", mute: float = 0.0
) -> nn.Module:
    """Convolutions with batch norm on whitened patches, and a mean over the image."""
    layers = _patch_layers(shape, WhitenPatches(shape[0], ridge, mute), blocks)
    layers.append(GlobalAverage())
    return layers.append(nn.Linear(_features(layers, shape), classes))


def deep_student(shape: Shape, classes: int) -> nn.Module:
    """Seven convolutions on strongly whitened patches. It answers muted, and from four views."""
    return FourViews(patchnet(shape, classes, ridge=0.005, blocks=DEEP, mute=0.003))


def dense_patchnet(shape: Shape, classes: int) -> nn.Module:
    """Three convolutions with no batch norm, on lightly whitened patches, and a hidden layer."""
    layers = _patch_layers(shape, WhitenPatches(shape[0], ridge=1.0), "32 64p 64p", norm=False)
    layers.append(nn.Flatten())
    hidden = nn.Linear(_features(layers, shape), 256)
    return layers.extend([hidden, relu(), nn.Linear(256, classes)])


def slim_patchnet(shape: Shape, classes: int) -> nn.Module:
    """A narrow :func:`patchnet` that hardly whitens, for grey images."""
    return patchnet(shape, classes, ridge=3.0, blocks="32 48p 96p 96")


def patchnet_pair(shape: Shape, classes: int) -> nn.Module:
    """The dense and the slim network. As students of digits, they go wrong on different classes."""
    members = [dense_patchnet(shape, classes), slim_patchnet(shape, classes)]
    return Committee(members, votes=[0.25, 0.75])  # the slim one learns more of D
