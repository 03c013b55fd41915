"""The form that every data set takes once it is read."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advlib.data.wording import counted
from advlib.seeds import generator

MOST_CLASSES_LISTED = 100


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
        """Say what was read: the classes and their counts, the splits, and what was left out."""
        channels, height, width = self.shape
        low, high = self.x_train.aminmax()
        lines = [
            f"{len(self.y_train):,} training and {len(self.y_test):,} test images of {width} x "
            f"{height} pixels and {counted(channels, 'channel')}, "
            f"with values from {low:.2g} to {high:.2g}.",
            self._class_counts(),
            *self.notes,
        ]
        if repeats := _count_repeats(self.x_train, self.x_test):
            lines.append(
                f"In both splits: {repeats:,} of the {len(self.y_test):,} test images, pixel for "
                "pixel. Test accuracy is partly accuracy on training images."
            )
        return "\n".join(lines)

    def _class_counts(self) -> str:
        total = len(self.classes)
        train, test = (y.bincount(minlength=total).tolist() for y in (self.y_train, self.y_test))
        counts = [f"{n} ({a:,} + {b:,})" for n, a, b in zip(self.classes, train, test, strict=True)]
        if total > MOST_CLASSES_LISTED:
            smallest, largest = (counts[train.index(extreme(train))] for extreme in (min, max))
            counts[10:] = [
                f"and {total - 10:,} more. The smallest is {smallest}, the largest is {largest}, "
                f"and {test.count(0):,} have no test images"
            ]
        return f"{total:,} classes (training + test images): {', '.join(counts)}."


def subsample(labels: Tensor, count: int | None, name: str) -> Tensor:
    """Return the sorted indices of ``count`` images, or of all, the same for every run."""
    if count is not None and not 0 < count <= len(labels):
        raise ValueError(f"{name} is {count}, but the split holds {len(labels)} images")
    return torch.randperm(len(labels), generator=generator(0, name))[:count].sort().values


def _count_repeats(train: Tensor, test: Tensor) -> int:
    """Count the test images that are also training images."""
    # Sums of the pixels' bits are exact, and leave only a few images to compare in full.
    train_sums, test_sums = (
        x.flatten(1).view(torch.int32).sum(1, dtype=torch.int32) for x in (train, test)
    )
    suspects = train.numpy()[torch.isin(train_sums, test_sums).numpy()]
    seen = {image.tobytes() for image in suspects}
    return sum(image.tobytes() in seen for image in test.numpy())
