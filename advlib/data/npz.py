"""Images and labels kept in an ``.npz`` file, under whatever names their author chose."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from advlib import checks
from advlib.data.collection import Collection
from advlib.data.memory import require_memory
from advlib.data.split_names import TESTING, SplitNames, role, testing_split, training_split, words
from advlib.data.tensors import array_split
from advlib.data.wording import some

LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
Shapes = dict[str, tuple[int, ...]]


def read_npz(path: Path, channels: str | None, names: SplitNames) -> Collection:
    try:
        shapes, dtypes = _headers(path)
        labels = _pair(shapes)
        chosen = _choose(labels, shapes, names)
        used = [key for images in chosen for key in (images, labels[images])]
        if pickled := [key for key in used if dtypes[key].hasobject]:
            raise ValueError(
                f"{pickled[0]} holds Python objects, which are never unpickled. Save labels with "
                ".astype(str), and images of mixed sizes as a folder."
            )
        require_memory(
            sum(math.prod(shapes[key]) * dtypes[key].itemsize for key in used),
            f"unpacking {path}. Save fewer images in it, or save them as an image folder.",
        )
        with np.load(path, allow_pickle=False) as file:
            train, *test = (
                array_split(x, file[x], labels[x], file[labels[x]], channels) for x in chosen
            )
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"The file is damaged or is not an .npz file ({error}). Write it with numpy.savez."
        ) from error
    unused = [f"{key} {shape}" for key, shape in shapes.items() if key not in used]
    notes = [f"Left out: {some(unused)}."] if unused else []
    return Collection(train, test[0] if test else None, notes)


def _headers(path: Path) -> tuple[Shapes, dict[str, np.dtype]]:
    """Read the arrays' shapes and types without unpacking them."""
    shapes, dtypes = {}, {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                old = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                key = name.removesuffix(".npy")
                shapes[key], _, dtypes[key] = read_header(member)
    return shapes, dtypes


def _pair(shapes: Shapes) -> dict[str, str]:
    """Return the name of the labels of each array of images that has any."""
    labels = {}
    for x in (key for key, shape in shapes.items() if len(shape) >= 3):
        fits = {
            y: (named, len(set(words(x)) & set(words(y))), shape[0] == shapes[x][0])
            for y, shape in shapes.items()
            if len(shape) in (1, 2) and role(y) == role(x)
            if (named := bool(LABEL_WORDS & set(words(y)))) or shape[0] == shapes[x][0]
        }
        best = [y for y, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            raise ValueError(
                f"Any of {some(best)} could be the labels of {x}. Save the arrays as x_train and "
                "y_train, with x_test and y_test if there is a test split."
            )
        if best:
            labels[x] = best[0]
    if not labels:
        raise ValueError(
            f"Found no images with labels among {_listed(shapes)}. Save images of shape (N, H, W), "
            "(N, C, H, W) or (N, H, W, C) as x_train, and N labels as y_train. Flat rows need a "
            "reshape first, and Python objects are never unpickled."
        )
    # A mean image, say, does not share the labels of the images that they fit.
    fitted = {y for x, y in labels.items() if shapes[x][0] == shapes[y][0]}
    return {x: y for x, y in labels.items() if shapes[x][0] == shapes[y][0] or y not in fitted}


def _choose(labels: dict[str, str], shapes: Shapes, names: SplitNames) -> list[str]:
    """Return the names of the training images, and of the test images if there are any."""
    test = names.test_from and checks.choice("test_from", names.test_from, labels)
    others = [x for x in labels if x != test]
    if names.train_from:
        train = checks.choice("train_from", names.train_from, others)
        others = [x for x in others if role(x) in TESTING]
    else:
        train = training_split(others)
    test = test or testing_split([x for x in others if x != train])
    # Half of a training split, or test labels alone, show that a split was meant and is faulty.
    found = {"train": role(train) == "train"} | dict.fromkeys(TESTING, bool(test))
    for key in () if names.train_from else shapes:
        meant = role(key) == "train" or LABEL_WORDS & set(words(key))
        if meant and not found.get(role(key) or "", True):
            raise ValueError(
                f"Found no partner for {key} among {_listed(shapes)}. A split needs labels "
                "together with images, so reshape any flat rows."
            )
    return [train, test] if test else [train]


def _listed(shapes: Shapes) -> str:
    return some((f"{key} {shape}" for key, shape in shapes.items()), most=10) or "no arrays"
