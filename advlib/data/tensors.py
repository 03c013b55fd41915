"""Images and labels given as arrays or tensors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from advlib.data.collection import Split
from advlib.data.pixels import Block

BLOCK_VALUES = 2**22  # keeps the copies that are made on the way small


def array_split(name: str, x: Any, label_name: str, y: Any, channels: str | None) -> Split:
    images = channels_first(name, as_array(x), channels)

    def read(places: list[int]) -> Iterator[Block]:
        step = math.ceil(BLOCK_VALUES / images[0].size)
        for start in range(0, len(places), step):
            yield Block(name, images[places[start : start + step]])

    return Split(name, label_names(label_name, as_array(y), len(images)), read)


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def channels_first(name: str, images: np.ndarray, channels: str | None) -> np.ndarray:
    """Return a view of ``images`` with shape (N, C, H, W)."""
    shape = images.shape
    if len(shape) not in (3, 4) or 0 in shape:
        raise ValueError(
            f"{name} has shape {shape}. It must hold images, as (N, H, W), (N, C, H, W) or "
            "(N, H, W, C): reshape flat rows first."
        )
    if len(shape) == 3:
        return images[:, None]
    if channels is None and (shape[1] <= 4) == (shape[3] <= 4):
        raise ValueError(
            f"{name} has shape {shape}, which leaves open where the channels are. "
            "Set channels to first or last."
        )
    last = shape[3] <= 4 if channels is None else channels == "last"
    return images.transpose(0, 3, 1, 2) if last else images


def label_names(name: str, labels: np.ndarray, count: int) -> list[str]:
    """Return whole numbers, strings or one-hot rows as text."""
    if labels.ndim == 2 and labels.shape[1] > 1 and len(labels) == count:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise ValueError(
                f"{name} has rows of {labels.shape[1]} values that are not one-hot. Give each "
                "image one class, with argmax if the rows are scores."
            )
        labels = labels.argmax(axis=1)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape}, but must hold one label for each of {count} images"
        )
    return [_label_name(name, label) for label in labels.ravel().tolist()]


def _label_name(name: str, label: object) -> str:
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, int | str | np.integer):
        return str(label)
    raise ValueError(
        f"{name} must hold classes, not fractions or missing values; got {label!r:.60}"
    )
