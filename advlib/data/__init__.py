"""Labelled images from a name, a folder, an ``.npz`` file, arrays or torch ``Dataset`` objects.

Each reader lists the labels as a ``Collection``, and ``collection.load`` reads the images used.
"""

from pathlib import Path
from typing import Any

from advlib import checks
from advlib.data.collection import Collection, load
from advlib.data.folder import read_folder
from advlib.data.images import ImageData
from advlib.data.named import DATASETS, read_named
from advlib.data.npz import read_npz
from advlib.data.pixels import PixelFormat
from advlib.data.split_names import SplitNames
from advlib.data.tensors import array_split
from advlib.data.torch_datasets import is_dataset, read_datasets
from advlib.data.wording import USE_A_DATASET

__all__ = ["DATASETS", "ImageData", "PixelFormat", "check_dataset", "load_data"]


def check_dataset(dataset: object) -> str:
    """Return the name of a data set, or the absolute path of a folder or file that exists."""
    text = str(dataset.absolute() if isinstance(dataset, Path) else dataset)  # never a name
    if text not in DATASETS and text and Path(text).expanduser().exists():
        return str(Path(text).expanduser().resolve())
    try:
        return checks.choice("dataset", text, DATASETS)
    except ValueError as error:
        raise ValueError(
            f"{error} It can also be an image folder or an .npz file, but that path does not exist."
        ) from None


def load_data(
    source: Any,
    data_dir: str | Path = "data",
    pixels: PixelFormat | None = None,
    *,
    samples: int | None = None,
    test_samples: int | None = None,
    split: str = "test",
    train_from: str | None = None,
    test_from: str | None = None,
) -> ImageData:
    """Read labelled images. Without test images, a fifth of each class is held out.

    :param source: the name of a data set, an image folder, an ``.npz`` file, the arrays
        ``(x_train, y_train)`` or ``(x_train, y_train, x_test, y_test)``, a ``Dataset`` of
        ``(image, label)``, or a pair ``(train, test)`` of them.
    :param data_dir: where named data sets are looked for and downloaded to.
    :param samples: read only this many training images, the same for every run.
    :param test_samples: likewise for the test images.
    :param split: ``"validation"`` tests on a fifth of the training images instead.
    :param train_from: the subfolder or array to train on, where the layout leaves it open.
    :param test_from: likewise for the test images.
    """
    validation = checks.choice("split", split, ("test", "validation")) == "validation"
    pixels, names = pixels or PixelFormat(), SplitNames(train_from, test_from)
    dataset = check_dataset(source) if isinstance(source, str | Path) else None
    if dataset is None or dataset in DATASETS:
        if names != SplitNames():
            raise ValueError("train_from and test_from apply to an image folder or an .npz file")
        if dataset:
            collection = read_named(dataset, Path(data_dir).expanduser())
            pixels = PixelFormat(pixels.image_size)
        else:
            collection = _read_objects(source, pixels.channels)
        return load(collection, pixels, samples, test_samples, validation)
    try:
        collection = _read_path(Path(dataset), pixels.channels, names)
        return load(collection, pixels, samples, test_samples, validation)
    except ValueError as error:
        raise ValueError(f"{dataset}: {error}") from error


def _read_path(path: Path, channels: str | None, names: SplitNames) -> Collection:
    if path.is_dir():
        return read_folder(path, names)
    if path.suffix.lower() != ".npz":
        raise ValueError(
            "This kind of file is not supported: give an image folder or an .npz file, and unpack "
            f"an archive first. {USE_A_DATASET}"
        )
    return read_npz(path, channels, names)


def _read_objects(source: Any, channels: str | None) -> Collection:
    parts = source if isinstance(source, tuple | list) and not is_dataset(source) else [source]
    datasets = [is_dataset(part) for part in parts]
    if all(datasets) and len(parts) in (1, 2):
        return read_datasets(parts, channels)
    if any(datasets) or len(parts) not in (2, 4):
        raise ValueError(
            "data must be (x_train, y_train), (x_train, y_train, x_test, y_test), a Dataset of "
            "(image, label), or a pair (train, test) of Datasets"
        )
    x_train, y_train, x_test, y_test = (*parts, None, None)[:4]
    if (x_test is None) != (y_test is None):
        raise ValueError("x_test and y_test must be given together")
    return Collection(
        array_split("x_train", x_train, "y_train", y_train, channels),
        None if x_test is None else array_split("x_test", x_test, "y_test", y_test, channels),
    )
