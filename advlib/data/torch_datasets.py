"""Images given item by item: torch and Hugging Face data sets, indexed or streamed."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from advlib.data.collection import Collection, Split
from advlib.data.memory import require_memory
from advlib.data.pictures import from_picture
from advlib.data.pixels import Block
from advlib.data.tensors import as_array, channels_first, label_names
from advlib.data.wording import some

# A transform that changes half of the readings escapes this many once in four billion times.
SPOT_CHECKS = 32


def is_dataset(source: object) -> bool:
    if isinstance(source, DataLoader):
        raise ValueError("A DataLoader yields batches. Pass its .dataset instead.")
    if isinstance(source, list):  # of items, whereas a list of images or of labels is an array
        return bool(source) and (isinstance(source[0], Mapping) or _is_pair(source[0]))
    indexed = hasattr(source, "__getitem__")
    array = hasattr(source, "__array__") or isinstance(source, Sequence | Mapping)
    return isinstance(source, Dataset | Iterator) or (indexed and not array)


def read_datasets(datasets: Sequence[Any], channels: str | None) -> Collection:
    titles = (
        ("the training Dataset", "the test Dataset") if len(datasets) == 2 else ("the Dataset",)
    )
    splits, names = zip(
        *(_split(title, data, channels) for title, data in zip(titles, datasets, strict=True)),
        strict=True,
    )
    # Each goes by its own names: an ImageFolder that lacks a class numbers the rest differently.
    named = [
        replace(split, labels=[(own or names[0]).get(label, label) for label in split.labels])
        for split, own in zip(splits, names, strict=True)
    ]
    train, *test = named if names[0] else splits
    return Collection(train, test[0] if test else None, class_order=list(names[0].values()))


def _split(title: str, dataset: Any, channels: str | None) -> tuple[Split, dict[str, str]]:
    """Return the split, and the names of its labels if they are known."""
    streamed = isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__")
    items = _gather(title, dataset, channels) if streamed else dataset
    if not len(items):
        raise ValueError(f"Found no items in {title}")

    def item(index: int) -> tuple[Block, str]:
        return _read_item(f"item {index} of {title}", items[index], channels)

    checked = {}
    for index in np.linspace(0, len(items) - 1, SPOT_CHECKS, dtype=int).tolist():
        image, checked[index] = item(index)
        before = image.values.tobytes()  # a transform may work in place
        if before != item(index)[0].values.tobytes():
            raise ValueError(
                f"Two readings of {image.name} differ. Leave out random transforms: an experiment "
                "perturbs fixed images, and augments them itself where its recipe says so."
            )
    key = _keys(items[0])[1] if isinstance(items[0], Mapping) else None
    listed = None if streamed else _listed_labels(dataset, key)
    trusted = listed is not None and all(listed[i] == label for i, label in checked.items())
    if listed and trusted:
        labels = listed
    else:
        labels = [_image_and_label(f"item {i} of {title}", items[i])[1] for i in range(len(items))]

    def read(places: list[int]) -> Iterator[Block]:
        for index in places:
            image, label = item(index)
            if label != labels[index]:
                raise ValueError(
                    f"The label of {image.name} is {label}, but was {labels[index]} in its "
                    ".targets or at an earlier reading. Make them agree."
                )
            yield image

    names = _class_names(dataset, key)
    # A list of names says nothing about labels that a transform has numbered anew.
    fits = set(labels) <= set(names) if trusted else not listed and set(labels) == set(names)
    return Split(title, labels, read), names if fits else {}


def _gather(title: str, stream: Any, channels: str | None) -> list[Any]:
    """Read a stream once, since a second pass may differ or be empty."""
    items, held, next_check = [], 0, 0
    for index, item in enumerate(stream):
        held += _read_item(f"item {index} of {title}", item, channels)[0].values.nbytes
        items.append(deepcopy(item))  # a stream may refill one buffer for every item
        if held > next_check:
            require_memory(held, f"more than {index:,} items of {title}. End the stream sooner.")
            next_check = held * 3 // 2
    return items


def _read_item(name: str, item: Any, channels: str | None) -> tuple[Block, str]:
    image, label = _image_and_label(name, item)
    if isinstance(image, Image.Image):
        return from_picture(name, image), label
    return Block(name, channels_first(f"A batch of {name}", as_array(image)[None], channels)), label


def _image_and_label(name: str, item: Any) -> tuple[Any, str]:
    if isinstance(item, Mapping):
        item = [item[key] for key in _keys(item)]
    elif not _is_pair(item):
        raise ValueError(
            f"Expected (image, label), with a tensor, an array or a PIL image, as {name}; "
            f"got {item!r:.80}"
        )
    return item[0], label_names(f"The label of {name}", as_array(item[1])[None], 1)[0]


def _is_image(value: object) -> bool:
    return isinstance(value, Image.Image) or (
        isinstance(value, Tensor | np.ndarray) and value.ndim >= 2
    )


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and [_is_image(part) for part in item] == [True, False]


def _keys(row: Mapping[str, Any]) -> tuple[str, str]:
    """Return the columns of the image and the label."""
    images = [key for key, value in row.items() if _is_image(value)]
    others = [key for key in row if key not in images]
    labels = [key for key in others if len(others) == 1 or key in ("label", "labels")]
    if len(images) != 1 or len(labels) != 1:
        raise ValueError(
            f"Cannot tell the image and the label among the columns {some(row)}. Keep one column "
            "of decoded images and one of labels, as select_columns does in Hugging Face."
        )
    return images[0], labels[0]


def _listed_labels(dataset: Any, key: str | None) -> list[str] | None:
    """Return the labels that a data set lists apart from its images, which saves decoding them."""
    if isinstance(dataset, Subset):
        whole = _listed_labels(dataset.dataset, key)
        return whole and [whole[index] for index in dataset.indices]
    try:
        in_column = key in getattr(dataset, "column_names", ())
        listed = dataset.with_format(None)[key][:] if in_column else dataset.targets
        return label_names("targets", as_array(listed), len(dataset))
    except (AttributeError, ValueError):  # it has no such list, or keeps something else there
        return None


def _class_names(dataset: Any, key: str | None) -> dict[str, str]:
    if isinstance(dataset, Subset):
        return _class_names(dataset.dataset, key)
    feature = (getattr(dataset, "features", None) or {}).get(key) if key else None
    names = getattr(feature, "names", getattr(dataset, "classes", None))
    if not isinstance(names, list | tuple | np.ndarray) or getattr(
        dataset, "target_transform", None
    ):
        return {}
    distinct = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return {str(number): str(name) for number, name in enumerate(names)} if distinct else {}
