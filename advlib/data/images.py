"""The form that every data set takes once it is read, and the steps that all readers share."""

import re
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from advlib.seeds import generator

TEST_SHARE = 0.2
# An experiment holds the images, a perturbed set, a control made from it, and a working copy.
COPIES = 4


@dataclass(frozen=True, eq=False)
class ImageData:
    """Images as float32 of shape (N, C, H, W) in [0, 1], and labels that index ``classes``."""

    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor
    classes: tuple[str, ...]
    indices: Tensor  #: the places of the training images in their split
    notes: tuple[str, ...] = ()  #: where the images came from, and what was left out

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.x_train.shape[1:]
        return channels, height, width

    def describe(self) -> str:
        """Say what was read: the classes, their counts, and where the test images came from."""
        train, test = (y.bincount(minlength=len(self.classes)) for y in (self.y_train, self.y_test))
        counts = [f"{name} {a}/{b}" for name, a, b in zip(self.classes, train, test, strict=True)]
        return "\n".join([f"Classes (training/test images): {', '.join(counts)}", *self.notes])

    def for_validation(self) -> "ImageData":
        """Drop the test images, and hold out a fifth of the training images in their place."""
        return split(self.x_train, self.y_train, self.classes, "validation split")


def split(x: Tensor, y: Tensor, classes: tuple[str, ...], purpose: str = "test split") -> ImageData:
    """Hold out a fifth of each class. The choice is the same for every run."""
    order = torch.randperm(len(y), generator=generator(0, purpose))
    held = torch.zeros(len(y), dtype=torch.bool)
    for label in range(len(classes)):
        members = order[y[order] == label]
        held[members[: max(round(TEST_SHARE * len(members)), int(len(members) > 1))]] = True
    if not held.any():
        raise ValueError("Each class has a single image, so none can be held out for testing")
    notes = ("Test images: a fifth of each class, held out from the training images",)
    indices = torch.arange(int((~held).sum()))
    return ImageData(x[~held], y[~held], x[held], y[held], classes, indices, notes)


def subsample(labels: Tensor, count: int | None, name: str) -> Tensor:
    """Return the sorted indices of ``count`` images, or of all, the same for every run."""
    if count is not None and count > len(labels):
        raise ValueError(f"{name} is {count}, but the split holds only {len(labels)} images")
    return torch.randperm(len(labels), generator=generator(0, name))[:count].sort().values


def take(data: ImageData, train: Tensor, test: Tensor) -> ImageData:
    """Keep the images at the sorted indices ``train`` and ``test``."""
    if len(train) < len(data.y_train):
        data = replace(data, x_train=data.x_train[train], y_train=data.y_train[train])
    return replace(data, x_test=data.x_test[test], y_test=data.y_test[test], indices=train)


def labelled(
    x_train: Tensor, train_names: list[str], x_test: Tensor | None, test_names: list[str]
) -> ImageData:
    """Number the classes in natural order (2 before 10), and split if there are no test images."""
    classes = tuple(sorted(set(train_names), key=_natural_order))
    if len(classes) < 2:
        raise ValueError(f"Two classes or more are needed; the training labels hold {classes}")
    if 2 * len(classes) > max(len(train_names), 20):
        raise ValueError(f"{len(classes)} labels for {len(train_names)} images: are they classes?")
    if unknown := sorted(set(test_names) - set(classes)):
        raise ValueError(f"The test classes {unknown[:10]} have no training images")
    number = {name: index for index, name in enumerate(classes)}
    y_train, y_test = (torch.tensor([number[n] for n in ns]) for ns in (train_names, test_names))
    if x_test is None:
        return split(x_train, y_train, classes)
    return ImageData(x_train, y_train, x_test, y_test, classes, torch.arange(len(y_train)))


def _natural_order(name: str) -> tuple[list[str | int], str]:
    if re.fullmatch(r"-\d+", name):
        return ["", int(name), ""], name
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def fit_square(images: Tensor, side: int | None) -> Tensor:
    """Crop each image to its central square and resize that to ``side`` pixels."""
    height, width = images.shape[2:]
    if side is None or height == width == side:
        return images
    short = min(height, width)
    top, left = (height - short) // 2, (width - short) // 2
    square = images[..., top : top + short, left : left + short]
    return F.interpolate(square, (side, side), mode="bilinear", antialias=True).clamp_(0, 1)


def require_memory(values: int, source: object, extra_bytes: int = 0) -> None:
    """Refuse data of ``values`` pixel values that an experiment could not hold."""
    import psutil  # only the readers of users' files need it, and a bare GPU machine may lack it

    needed, free = 4 * COPIES * values + extra_bytes, psutil.virtual_memory().available
    if needed > free:
        raise MemoryError(
            f"{source} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Set a smaller image_size, or keep fewer images."
        )
