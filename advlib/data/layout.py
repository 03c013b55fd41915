"""Tell from a folder's structure which subfolders are classes and which are splits.

A folder that only wraps another is passed through. Folders are classes unless something speaks
against it, above all that they hold the same subfolders. Folders that are not classes must say
by their names which split they are, or else the user is asked.
"""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from advlib.data.split_names import (
    TESTING,
    SplitNames,
    other_words,
    role,
    testing_split,
    training_split,
)
from advlib.data.tree import Folder
from advlib.data.wording import USE_A_DATASET, some

Folders = dict[str, Folder]


@dataclass(frozen=True)
class Place:
    """Where a split stands: its class folders are in ``holder``, and its images ``below`` them."""

    holder: Folder
    below: str = ""

    def classes(self) -> Folders:
        found = {name: folder.follow(self.below) for name, folder in self.holder.folders.items()}
        return {name: folder for name, folder in found.items() if folder}

    def __str__(self) -> str:
        return os.path.join(self.holder.path, *(("*", self.below) if self.below else ()))


def find_splits(root: Folder, names: SplitNames) -> tuple[list[Place], list[Place]]:
    """Return the places of the training images, and those of any test images."""
    test = _named_places(root, "test_from", names.test_from)
    train = _named_places(root, "train_from", names.train_from) or [_find_training(root, test)]
    return train, test or _find_testing(train, ask=not names.train_from)


def _named_places(root: Folder, setting: str, text: str | None) -> list[Place]:
    """Read a setting such as ``fold1,fold2``, or ``*/images`` with a star for the class folders."""
    places = []
    for item in text.split(",") if text else ():
        above, _, below = item.strip().partition("*")
        folder = next(filter(None, (layer.follow(above) for layer in root.layers())), None)
        if not folder:
            raise ValueError(
                f"{setting} is {item!r}, but there is no such folder of images. The folders are "
                f"{some(root.unwrapped().folders) or 'none'}."
            )
        holder = folder.unwrapped() if folder.unwrapped().inner else folder
        places.append(Place(holder, below.strip("/")))
        if not places[-1].classes():
            raise ValueError(
                f"{setting} is {item!r}, which holds no class folders. {USE_A_DATASET}"
            )
    return places


def _find_training(root: Folder, test: list[Place]) -> Place:
    top = root.unwrapped()
    tested = [place.holder for place in test if place.holder is not top]
    folders = {name: f for name, f in top.inner.items() if not any(map(f.holds, tested))}
    if not folders:
        raise ValueError(f"Found no class folders of images, such as cat/1.png. {USE_A_DATASET}")
    nested = _nested(folders)
    splits = [name for name in nested if role(name) == "train" or len(folders) == 1]
    confirmed = {name: _test_confirms(nested[name], folders) for name in splits}
    if any(tested or confirmed[name] or _test_partners(folders, name) for name in splits):
        top = nested[name := training_split(splits)]
        doubt = _same_subfolders(top.inner) or (not confirmed[name] and _unlike_classes(top.inner))
    elif inside := _splits_inside_classes(folders):
        return Place(top, training_split(sorted(inside)))
    else:
        doubt = _same_subfolders(folders) or _unlike_classes(folders)
    if doubt:
        here = os.path.relpath(top.path, root.path)
        example = os.path.normpath(os.path.join(here, next(iter(_nested(top.inner)), "FOLDER")))
        raise ValueError(
            f"The layout is ambiguous: {doubt}. Set train_from to the folder that holds the class "
            f"folders: to '{here}' if the classes are {some(top.inner)}, or else to one such as "
            f"'{example}'. test_from names a test split likewise, and commas join several folders."
        )
    return Place(top)


def _find_testing(train: list[Place], ask: bool) -> list[Place]:
    """Look beside the training split. Unless ``ask``, pass over names that say nothing."""
    first = train[0]
    if first.below:
        names = {name for folder in first.holder.folders.values() for name in folder.folders}
        beside = {name: Place(first.holder, name) for name in names - {p.below for p in train}}
    else:
        beside = {
            name: Place(holder)
            for name, folder in first.holder.neighbours().items()
            if not any(folder.holds(place.holder) for place in train)
            # A test folder with other classes is a fault to report, not one to pass over.
            if (holder := _holder_of(first.holder.folders, folder, role(name) in TESTING))
        }
    name = testing_split(sorted(name for name in beside if ask or role(name) in TESTING))
    return [beside[name]] if name else []


def _holder_of(classes: Collection[str], folder: Folder, any_classes: bool) -> Folder | None:
    """Return the layer of ``folder`` that holds class folders, if its images are labelled."""
    known = {layer: len(layer.folders.keys() & classes) for layer in folder.layers()}
    if any(known.values()):
        return max(known, key=known.__getitem__)
    return folder.unwrapped() if any_classes and folder.unwrapped().inner else None


def _nested(folders: Folders) -> Folders:
    """Keep the folders whose images are sorted into several subfolders."""
    return {name: f.unwrapped() for name, f in folders.items() if f.unwrapped().inner}


def _test_confirms(train: Folder, folders: Folders) -> bool:
    tests = (folder for name, folder in folders.items() if role(name) in TESTING)
    return any(_holder_of(train.folders, folder, any_classes=False) for folder in tests)


def _test_partners(names: Collection[str], train: str) -> list[str]:
    """Return names such as test, or seg_test beside seg_train, but not test_tube."""
    return [n for n in names if role(n) in TESTING and other_words(n) in ([], other_words(train))]


def _splits_inside_classes(folders: Folders) -> set[str]:
    """Return the splits of a layout such as ``cat/train/1.png``, or none if it is another."""
    names = {name for folder in folders.values() for name in folder.inner}
    flat = not any(_nested(folder.inner) for folder in folders.values())
    split = all(folder.inner for folder in folders.values()) and all(map(role, names))
    return names if flat and split and "train" in map(role, names) else set()


def _same_subfolders(folders: Folders) -> str | None:
    # A lone subfolder that all have, such as images/, is a wrapper and so is not counted.
    inside = {name: {n.casefold() for n in f.inner} for name, f in _nested(folders).items()}
    counts = Counter(name for names in inside.values() for name in names)
    if shared := sorted(name for name, count in counts.items() if count > 1):
        holders = [name for name, names in inside.items() if names.intersection(shared)]
        return f"{some(holders)} hold the same subfolders ({some(shared)})"
    for holder, names in inside.items():
        if shared := [name for name in folders if name != holder and name.casefold() in names]:
            return f"{some(shared)} stand both inside {holder} and beside it"
    return None


def _unlike_classes(folders: Folders) -> str | None:
    nested = _nested(folders)
    trains = [name for name in folders if role(name) == "train"]
    if tests := [name for train in ["", *trains] for name in _test_partners(folders, train)]:
        return f"{tests[0]} is named like a split, but no training split has class folders"
    if nested and (flat := [name for name in folders if name not in nested]):
        return f"the images are in subfolders in {some(nested)}, but not in {some(flat)}"
    if suspects := [name for name in trains if name in nested]:
        return f"{suspects[0]} is named like a split and has subfolders"
    return None
