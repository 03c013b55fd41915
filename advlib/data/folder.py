"""Images kept as files in class folders, with an account of every file that is not used."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from advlib.data.collection import Collection, Split
from advlib.data.layout import Place, find_splits
from advlib.data.pictures import decode, raster_formats
from advlib.data.pixels import Block
from advlib.data.split_names import SplitNames
from advlib.data.tree import Folder, scan
from advlib.data.wording import counted, some


def read_folder(path: Path, names: SplitNames) -> Collection:
    root = scan(str(path))
    train_places, test_places = find_splits(root, names)
    test = _labels(test_places)
    # The test folder may stand among the class folders, or inside each of them.
    apart = [place.holder for place in test_places if not place.below]
    train = {file: name for file, name in _labels(train_places, apart).items() if file not in test}
    if not train:
        raise ValueError("test_from leaves no labelled images for training")

    notes = []
    used = {*train, *test}
    if unused := [f"{name} ({counted(n, 'image')})" for name, n in _unused(root, root, used)]:
        notes.append(f"Left out, being unlabelled or in neither split: {some(unused)}.")
    if others := [os.path.relpath(file, path) for file in _not_images(root)]:
        notes.append(f"Left out, holding no image: {some(others)}.")
    if pooled := [
        n for place in train_places for n, f in place.classes().items() if len(f.folders) > 1
    ]:
        notes.append(f"Subfolders are pooled in the classes {some(pooled)}.")
    _warn_of_strays(train_places + test_places)
    return Collection(
        _split(train_places, train),
        _split(test_places, test) if test else None,
        notes,
        merge_equal_channels=True,
    )


def _labels(places: list[Place], apart: Sequence[Folder] = ()) -> dict[str, str]:
    return {
        file: name
        for place in places
        for name, folder in place.classes().items()
        if not any(layer in apart for layer in folder.layers())
        for file in folder.images
    }


def _split(places: list[Place], labels: dict[str, str]) -> Split:
    files, formats = list(labels), raster_formats()

    def read(chosen: list[int]) -> Iterator[Block]:
        return (decode(files[index], formats) for index in chosen)

    return Split(some(places), list(labels.values()), read)


def _unused(root: Folder, folder: Folder, used: set[str]) -> Iterator[tuple[str, int]]:
    """Yield the largest folders that are wholly unused, and the loose images of the others."""
    count = sum(file not in used for file in folder.images)
    name = os.path.relpath(folder.path, root.path)
    if count == len(folder.images):
        yield name + os.sep, count
    elif count:
        below = [part for child in folder.folders.values() for part in _unused(root, child, used)]
        if loose := count - sum(size for _, size in below):
            yield os.path.join(name, "*"), loose
        yield from below


def _not_images(folder: Folder) -> list[str]:
    return folder.rest + [file for child in folder.folders.values() for file in _not_images(child)]


def _warn_of_strays(places: list[Place]) -> None:
    """A file among the images was more likely meant to be read than one beside the splits."""
    classes = [folder for place in places for folder in place.classes().values()]
    if strays := [file for folder in classes for file in _not_images(folder)]:
        warnings.warn(f"Left out, holding no image: {some(strays, most=3)}", stacklevel=2)
