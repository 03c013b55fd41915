"""Bring images of any size and scale to one float32 tensor in [0, 1]."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from advlib.data.memory import BYTES_PER_VALUE, require_memory

SLACK = 1e-6  # rounding may carry a float just outside its range


@dataclass(frozen=True)
class PixelFormat:
    """How to read images whose size, range or layout does not speak for itself."""

    image_size: int | None = None
    pixel_max: float | None = None
    channels: str | None = None  # "first" or "last"


class Block(NamedTuple):
    """Images as they are stored, of shape (N, C, H, W), and what a message should call them."""

    name: str
    values: np.ndarray


@dataclass
class _Scale:
    """The images of one number type. They share a value of white, which few of them may reach."""

    peak: float = -math.inf
    brightest: str = ""
    places: list[int] = field(default_factory=list)


def stack(blocks: Iterable[Block], count: int, pixels: PixelFormat) -> Tensor:
    """Gather ``count`` images. Those that cannot fit in memory are refused after the first."""
    images = np.empty((count, 0, 0, 0), np.float32)
    scales: dict[np.dtype, _Scale] = {}
    done, first = 0, ""
    for name, values in blocks:
        scale = scales.setdefault(values.dtype, _Scale())
        if (peak := _peak(name, values)) > scale.peak:
            scale.peak, scale.brightest = peak, name
        values = _fit_square(values, pixels)
        if not done:
            images, first = _allocate(count, values.shape[1:]), name
        elif values.shape[1:] != images.shape[1:]:
            images = _widen(images, done, first, Block(name, values))
        images[done : done + len(values)] = values
        scale.places += range(done, done + len(values))
        done += len(values)

    white = np.empty((count, 1, 1, 1), np.float32)
    for dtype, scale in scales.items():
        white[scale.places] = _white(dtype, scale, pixels.pixel_max, alone=len(scales) == 1)
    return torch.from_numpy(images).div_(torch.from_numpy(white)).clamp_(0, 1)


def _allocate(count: int, shape: tuple[int, ...]) -> np.ndarray:
    require_memory(
        BYTES_PER_VALUE * count * math.prod(shape),
        f"a run on {count:,} images of {shape[2]} x {shape[1]} pixels. Set a smaller image_size, "
        "or use fewer with samples and test_samples.",
    )
    return np.empty((count, *shape), np.float32)


def _widen(images: np.ndarray, done: int, first: str, odd: Block) -> np.ndarray:
    """Let grey and colour images mix, and refuse any other difference of shape."""
    (channels, height, width), (had, *size) = odd.values.shape[1:], images.shape[1:]
    if [height, width] != size:
        raise ValueError(
            f"{odd.name} is {width} x {height} pixels, but {first} is {size[1]} x {size[0]}. "
            "Set image_size, such as 32, to resize every image."
        )
    if {channels, had} != {1, 3}:
        raise ValueError(f"{odd.name} has {channels} channels, but those before it have {had}")
    if had == 3:
        return images
    colour = _allocate(len(images), (3, height, width))
    colour[:done] = images[:done]
    return colour


def _peak(name: str, values: np.ndarray) -> float:
    if values.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}")
    low, high = 0.0 if values.dtype.kind == "u" else float(values.min()), float(values.max())
    if not math.isfinite(low + high):
        raise ValueError(f"{name} holds NaN or infinite values")
    if low < -SLACK:
        raise ValueError(
            f"{name} spans [{low:g}, {high:g}], but pixels start at 0. Leave out any "
            "normalisation, such as a Normalize transform: that belongs inside the network."
        )
    return high


def _white(dtype: np.dtype, scale: _Scale, pixel_max: float | None, alone: bool) -> float:
    seen = f"{scale.brightest} reaches {scale.peak:g} as {dtype}"
    if pixel_max is None:
        if scale.peak == 0 or (dtype.kind in "bf" and scale.peak <= 1 + SLACK):
            return 1
        if scale.peak == 255 or (dtype == np.uint8 and scale.peak > 1):
            return 255
        raise ValueError(f"{seen}, so its scale is ambiguous. Set pixel_max to the value of white.")
    if scale.peak > pixel_max * (1 + SLACK):
        raise ValueError(f"{seen}, above pixel_max = {pixel_max:g}")
    if dtype == np.uint8 and pixel_max > 255:
        if alone:
            raise ValueError(f"pixel_max is {pixel_max:g}, but 8-bit images stop at 255. Unset it.")
        return 255  # pixel_max is meant for the deeper images beside these
    return pixel_max


def _fit_square(values: np.ndarray, pixels: PixelFormat) -> np.ndarray:
    """Crop each image to its central square and resize that to ``image_size``."""
    side, (height, width) = pixels.image_size, values.shape[2:]
    if side is None or height == width == side:
        return values
    short = min(height, width)
    top, left = (height - short) // 2, (width - short) // 2
    # Bytes resize ten times faster, but rounding to them would harm images with few levels.
    in_bytes = values.dtype == np.uint8 and pixels.pixel_max is None
    square = values[..., top : top + short, left : left + short]
    square = square.astype(np.uint8 if in_bytes else np.float32)
    resized = F.interpolate(torch.from_numpy(square), (side, side), mode="bilinear", antialias=True)
    return resized.numpy()
