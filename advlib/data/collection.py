"""Choose the images to use from their labels alone, and then read only those."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from advlib.data.images import ImageData, subsample
from advlib.data.pixels import Block, PixelFormat, stack
from advlib.data.wording import some
from advlib.seeds import generator

HELD_OUT_SHARE = 0.2
# Neighbouring scales, such as 8 and 12 bits, differ by a factor of 16.
SCALE_MISMATCH = 15


@dataclass(frozen=True)
class Split:
    """Labelled images that have not been read yet."""

    origin: str
    labels: list[str]
    read: Callable[[list[int]], Iterable[Block]]  # the images at these places, in this order


@dataclass(frozen=True)
class Collection:
    """What a reader found."""

    train: Split
    test: Split | None = None
    notes: Sequence[str] = ()
    class_order: Sequence[str] = ()  # where the source has one; otherwise 2 comes before 10
    merge_equal_channels: bool = False  # files are often grey pictures saved in a colour mode


@dataclass(frozen=True)
class _Choice:
    """Some of a split's images."""

    split: Split
    origin: str
    places: Tensor
    y: Tensor

    def keep(self, chosen: Tensor) -> "_Choice":
        return replace(self, places=self.places[chosen], y=self.y[chosen])


def load(
    collection: Collection,
    pixels: PixelFormat,
    samples: int | None,
    test_samples: int | None,
    validation: bool,
) -> ImageData:
    classes = _classes(collection)
    train = _whole(collection.train, classes)
    if collection.test:
        test = _whole(collection.test, classes)
    else:
        train, test = _hold_out(train, "test split")
    if validation:
        unused = test.origin if collection.test else "another fifth, kept for testing"
        train, test = _hold_out(train, "validation split")
        test = replace(test, origin=f"{test.origin} for validation. Not used: {unused}")

    indices = subsample(train.y, samples, "samples")
    test_indices = subsample(test.y, test_samples, "test_samples")
    notes = (
        f"Training images: {_share(indices, train)}.",
        f"Test images: {_share(test_indices, test)}.",
        *collection.notes,
    )
    train, test = train.keep(indices), test.keep(test_indices)

    blocks = chain.from_iterable(part.split.read(part.places.tolist()) for part in (train, test))
    images = stack(blocks, len(train.y) + len(test.y), pixels)
    if collection.merge_equal_channels and all(images[:, 0].equal(c) for c in images.unbind(1)[1:]):
        images = images[:, :1].contiguous()
    x_train, x_test = images.split([len(train.y), len(test.y)])
    if train.split is not test.split:
        _check_same_scale(x_train, x_test)
    return ImageData(x_train, train.y, x_test, test.y, classes, indices, notes)


def _classes(collection: Collection) -> tuple[str, ...]:
    labels = collection.train.labels
    found = set(labels)
    order = {name: index for index, name in enumerate(collection.class_order)}
    classes = tuple(sorted(found, key=lambda name: (order.get(name, 0), _natural_order(name))))
    if len(classes) < 2:
        raise ValueError(f"Two classes or more are needed; the training labels hold {classes}")
    if 2 * len(classes) > max(len(labels), 20):
        raise ValueError(f"{len(classes)} labels for {len(labels)} images: are they classes?")
    if collection.test and (unknown := sorted(set(collection.test.labels) - found)):
        raise ValueError(
            f"The classes {some(map(repr, unknown))} of {collection.test.origin} have no training "
            f"images. The training classes are {some(map(repr, classes))}."
        )
    return classes


def _natural_order(name: str) -> tuple[list[str | int], str]:
    if re.fullmatch(r"-\d+", name):
        return ["", int(name), ""], name
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _whole(split: Split, classes: tuple[str, ...]) -> _Choice:
    number = {name: index for index, name in enumerate(classes)}
    y = torch.tensor([number[name] for name in split.labels])
    return _Choice(split, split.origin, torch.arange(len(y)), y)


def _hold_out(images: _Choice, purpose: str) -> tuple[_Choice, _Choice]:
    """Hold out a fifth of each class. The choice is the same for every run."""
    order = torch.randperm(len(images.y), generator=generator(0, purpose))
    by_class = order[images.y[order].argsort(stable=True)].split(images.y.bincount().tolist())
    held = torch.zeros(len(images.y), dtype=torch.bool)
    for members in by_class:
        held[members[: max(round(HELD_OUT_SHARE * len(members)), int(len(members) > 1))]] = True
    if not held.any():
        raise ValueError("Each class has a single image, so none can be held out for testing")
    origin = f"a fifth of each class, held out from {images.origin}"
    return images.keep(~held), replace(images.keep(held), origin=origin)


def _share(chosen: Tensor, among: _Choice) -> str:
    whole = len(chosen) == len(among.y)
    return among.origin if whole else f"{len(chosen):,} of the {len(among.y):,} in {among.origin}"


def _check_same_scale(x_train: Tensor, x_test: Tensor) -> None:
    train, test = float(x_train.max()), float(x_test.max())
    if 0 < SCALE_MISMATCH * min(train, test) < max(train, test):
        raise ValueError(
            f"The splits are on different scales: with white as 1, the training images reach "
            f"{train:.2g} and the test images {test:.2g}. Store both on one scale."
        )
