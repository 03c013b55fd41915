"""Images and labels given as arrays, tensors or an ``.npz`` file."""

import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from advlib.data.images import ImageData, fit_square, labelled, require_memory

KEYS = ("x_train", "y_train", "x_test", "y_test")


@dataclass(frozen=True)
class PixelFormat:
    """How to read images whose size, range or layout does not speak for itself."""

    image_size: int | None = None
    pixel_max: float | None = None
    channels: str | None = None  # "first" or "last"


def from_arrays(
    x_train: Any,
    y_train: Any,
    x_test: Any = None,
    y_test: Any = None,
    *,
    pixels: PixelFormat | None = None,
) -> ImageData:
    """Read arrays or tensors of images and labels. Without test images, hold out a fifth."""
    pixels = pixels or PixelFormat()
    if (x_test is None) != (y_test is None):
        raise ValueError("x_test and y_test must be given together")
    x_train = _array(x_train)
    train = _images("x_train", x_train, pixels, x_train)
    train_names = _label_names("y_train", _array(y_train), len(train))
    if x_test is None:
        return labelled(train, train_names, None, [])
    test = _images("x_test", _array(x_test), pixels, x_train)
    if test.shape[1:] != train.shape[1:]:
        raise ValueError(
            f"x_train holds images of shape {tuple(train.shape[1:])} and x_test of shape "
            f"{tuple(test.shape[1:])}. Give both the same channels, and set image_size to resize."
        )
    return labelled(train, train_names, test, _label_names("y_test", _array(y_test), len(test)))


def read_npz(path: Path, pixels: PixelFormat) -> ImageData:
    try:
        _check_headers(path, pixels)
        with np.load(path, allow_pickle=False) as arrays:
            return from_arrays(**{key: arrays[key] for key in KEYS if key in arrays}, pixels=pixels)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"{path} is damaged or is not an .npz file ({error}). Write it with numpy.savez."
        ) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _check_headers(path: Path, pixels: PixelFormat) -> None:
    """Refuse missing, misnamed, pickled or oversized arrays without decoding them."""
    with zipfile.ZipFile(path) as archive:
        found = [name.removesuffix(".npy") for name in archive.namelist()]
        # X_test, say, must not be passed over in favour of a split of our own.
        misnamed = [n for n in found if n not in KEYS and n.lower().startswith(("x_", "y_"))]
        if not set(KEYS[:2]) <= set(found) or (misnamed and "x_test" not in found):
            raise ValueError(
                "the arrays must be named x_train and y_train, with x_test and y_test if there "
                f"is a test split; found {found[:10]}"
            )
        values = raw_bytes = 0
        for key in set(KEYS) & set(found):
            with archive.open(f"{key}.npy") as member:
                old = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = read_header(member)
            if dtype.hasobject:
                raise ValueError(
                    f"{key} holds Python objects, which are never unpickled. Save labels with "
                    ".astype(str), and images of mixed sizes as a folder."
                )
            raw_bytes += math.prod(shape) * dtype.itemsize
            if key.startswith("x"):
                values += _values_after_resizing(key, shape, pixels)
    require_memory(values, path, raw_bytes)


def _values_after_resizing(name: str, shape: tuple[int, ...], pixels: PixelFormat) -> int:
    area = math.prod(shape[1:3] if _channels_last(name, shape, pixels) else shape[-2:])
    return math.prod(shape) // area * (pixels.image_size**2 if pixels.image_size else area)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def _channels_last(name: str, shape: tuple[int, ...], pixels: PixelFormat) -> bool:
    if len(shape) not in (3, 4) or 0 in shape:
        raise ValueError(
            f"{name} has shape {shape}. It must hold images, as (N, H, W), (N, C, H, W) or "
            "(N, H, W, C): reshape flat rows first."
        )
    if len(shape) == 3:
        return False
    if pixels.channels is None and (shape[1] <= 4) == (shape[3] <= 4):
        raise ValueError(
            f"{name} has shape {shape}, which leaves open where the channels are. "
            "Set channels to first or last."
        )
    return shape[3] <= 4 if pixels.channels is None else pixels.channels == "last"


def _images(name: str, values: np.ndarray, pixels: PixelFormat, train: np.ndarray) -> Tensor:
    if _channels_last(name, values.shape, pixels):
        values = values.transpose(0, 3, 1, 2)
    elif values.ndim == 3:
        values = values[:, None]
    # A small test split need not reach white, so the training split has its say too.
    white = white_level(
        name, values, pixels.pixel_max, train if train.dtype == values.dtype else values
    )
    blocks = np.array_split(values, math.ceil(values.size / 2**24))  # few floats before a resize
    floats = (
        torch.from_numpy(block.astype(np.float32, order="C")) for block in blocks if len(block)
    )
    return torch.cat([fit_square(f.div_(white).clamp_(0, 1), pixels.image_size) for f in floats])


def white_level(name: str, values: np.ndarray, pixel_max: float | None, like: np.ndarray) -> float:
    """Return the value that stands for white in ``values``, which share a scale with ``like``."""
    if values.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}")
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(low + high):
        raise ValueError(f"{name} holds NaN or infinite values")
    spans, slack = f"{name} spans [{low:g}, {high:g}] as {values.dtype}", 1 + 1e-6
    if low < 1 - slack:
        raise ValueError(f"{spans}. Pixels start at 0: undo any normalisation, which networks do.")
    if pixel_max is not None:
        if high > pixel_max * slack:
            raise ValueError(f"{spans}, above pixel_max = {pixel_max:g}")
        return pixel_max
    peak = max(high, float(like.max()))
    if values.dtype.kind in "bf" and peak <= slack:
        return 1.0
    if (values.dtype == np.uint8 and peak > 1) or (peak == 255 and high > slack):
        return 255.0
    raise ValueError(f"{spans}, so its scale is ambiguous. Set pixel_max to the value of white.")


def _label_names(name: str, labels: np.ndarray, count: int) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape}, but must hold one label for each of {count} "
            "images. Turn one-hot rows into labels with argmax."
        )
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ValueError(f"{name} must hold classes, but has fractions or missing values")
        labels = labels.astype(np.int64)
    return [v.decode() if isinstance(v, bytes) else str(v) for v in labels.ravel().tolist()]
