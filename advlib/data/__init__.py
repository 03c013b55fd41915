"""Labelled images: the named data sets, an image folder, an ``.npz`` file or arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from advlib import checks
from advlib.data.folder import read_folder
from advlib.data.images import ImageData, subsample, take
from advlib.data.named import DATASETS, load_named
from advlib.data.tensors import PixelFormat, from_arrays, read_npz

__all__ = ["DATASETS", "ImageData", "PixelFormat", "check_dataset", "from_arrays", "load_data"]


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
) -> ImageData:
    """Load a named data set, a path, 2 or 4 arrays, or one or two torch ``Dataset`` objects."""
    data = _read(source, Path(data_dir).expanduser(), pixels or PixelFormat())
    if checks.choice("split", split, ("test", "validation")) == "validation":
        data = data.for_validation()
    train = subsample(data.y_train, samples, "samples")
    return take(data, train, subsample(data.y_test, test_samples, "test_samples"))


def _read(source: Any, data_dir: Path, pixels: PixelFormat) -> ImageData:
    if isinstance(source, str | Path):
        if (dataset := check_dataset(source)) in DATASETS:
            return load_named(dataset, data_dir, pixels)
        path = Path(dataset)
        return read_folder(path, pixels) if path.is_dir() else read_npz(path, pixels)
    parts = list(source) if isinstance(source, tuple | list) else [source]
    if all(isinstance(part, Dataset) for part in parts):
        columns = (zip(*map(part.__getitem__, range(len(part))), strict=True) for part in parts)
        parts = [np.stack(column) for pair in columns for column in pair]
    if len(parts) not in (2, 4):
        raise ValueError("data must be (x_train, y_train) or (x_train, y_train, x_test, y_test)")
    return from_arrays(*parts, pixels=pixels)
