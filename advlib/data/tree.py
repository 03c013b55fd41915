"""The names in a folder and all below it, listed once and without opening a file."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from advlib.data.pictures import is_image_suffix

LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


@dataclass(eq=False)
class Folder:
    path: str
    parent: "Folder | None" = None
    images: list[str] = field(default_factory=list)  # at any depth, in the order of their names
    folders: dict[str, "Folder"] = field(default_factory=dict)  # those that hold images
    rest: list[str] = field(default_factory=list)  # other files, and folders without images

    @property
    def inner(self) -> dict[str, "Folder"]:
        """The subfolders, unless most images lie beside them."""
        below = sum(len(folder.images) for folder in self.folders.values())
        return self.folders if 2 * below > len(self.images) else {}

    def layers(self) -> Iterator["Folder"]:
        """Yield this folder, and each that it merely wraps, as unzipping leaves them."""
        yield self
        if len(self.inner) == 1:
            yield from next(iter(self.inner.values())).layers()

    def unwrapped(self) -> "Folder":
        return list(self.layers())[-1]

    def neighbours(self) -> dict[str, "Folder"]:
        """Return the folders among which this one stands, or the wrappers around it do."""
        if not self.parent:
            return {}
        return self.parent.folders if len(self.parent.folders) > 1 else self.parent.neighbours()

    def holds(self, other: "Folder | None") -> bool:
        return other is not None and (other is self or self.holds(other.parent))

    def follow(self, relative: str) -> "Folder | None":
        folder: Folder | None = self
        for step in PurePath(unicodedata.normalize("NFC", relative)).parts:
            folder = folder and folder.folders.get(step)
        return folder


def scan(path: str, parent: Folder | None = None, above: tuple[str, ...] = ()) -> Folder:
    if (real := os.path.realpath(path)) in above:
        raise ValueError(f"{path} links back to a folder that holds it. Remove the link.")
    folder = Folder(path, parent)
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in LITTER:
            continue
        if entry.is_dir():
            if (child := scan(entry.path, folder, (*above, real))).images:
                # macOS and Linux spell an accented name differently.
                folder.folders[unicodedata.normalize("NFC", entry.name)] = child
                folder.images += child.images
            else:
                folder.rest.append(entry.path)
        elif is_image_suffix(os.path.splitext(entry.name)[1]):
            folder.images.append(entry.path)
        else:
            folder.rest.append(entry.path)
    return folder
