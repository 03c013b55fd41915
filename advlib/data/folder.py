"""Images kept as files: ``train/<class>/...``, with ``test/`` or ``val/`` beside it or not."""

import mimetypes
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from advlib.data.images import ImageData, fit_square, labelled, require_memory
from advlib.data.tensors import PixelFormat, white_level

TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
TRAIN_FOLDERS = ("train", "training")
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_folder(root: Path, pixels: PixelFormat) -> ImageData:
    train, test = _splits(root)
    train_files, test_files = _labelled_files(train), _labelled_files(test) if test else {}
    paths = [*train_files, *test_files]
    images = torch.empty(len(paths), *_common_shape(root, paths, pixels.image_size))
    for image, path in zip(images, paths, strict=True):
        image.copy_(fit_square(_decode(path, pixels.pixel_max)[None], pixels.image_size)[0])
    if all(torch.equal(images[:, 0], channel) for channel in images.unbind(1)):
        images = images[:, :1].contiguous()  # grey pictures, whatever mode they were saved in
    x_train, x_test = images.split([len(train_files), len(test_files)])
    try:
        names = list(train_files.values()), list(test_files.values())
        return labelled(x_train, names[0], x_test if test else None, names[1])
    except ValueError as error:
        raise ValueError(f"{root}: {error}") from error


def _entries(folder: Path) -> list[Path]:
    return sorted(
        p for p in folder.iterdir() if not p.name.startswith(".") and p.name not in LITTER
    )


def _splits(root: Path) -> tuple[Path, Path | None]:
    folders = {entry.name.lower(): entry for entry in _entries(root) if entry.is_dir()}
    train = next((folders[name] for name in TRAIN_FOLDERS if name in folders), None)
    test = next((folders[name] for name in TEST_FOLDERS if name in folders), None)
    if test and not train:
        raise ValueError(f"{root} has {test.name}/ but no train/ folder")
    return train or root, test


def _files_below(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder):
        yield from _files_below(entry) if entry.is_dir() else [entry]


def _is_image(path: Path) -> bool:
    known = Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN
    # An image that Pillow cannot open, such as a .heic file, should fail and not go missing.
    return known or (mimetypes.guess_type(path.name)[0] or "").startswith("image/")


def _labelled_files(split: Path) -> dict[Path, str]:
    files, skipped = {}, []
    for path in _files_below(split):
        if path.parent != split and _is_image(path):
            # macOS and Linux spell an accented name differently.
            files[path] = unicodedata.normalize("NFC", path.relative_to(split).parts[0])
        else:
            skipped.append(path)
    if not files:
        raise ValueError(f"{split} holds no images in class folders, such as {split}/cat/1.png")
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped)} file(s) that are not images in a class folder, "
            f"such as {skipped[0]}",
            stacklevel=2,
        )
    return files


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps the file, and then garbles a TIFF that lies on its side.
        with path.open("rb") as file, Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read {path} ({error}). Replace it or remove it.") from error


def _is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L"


def _common_shape(root: Path, paths: list[Path], side: int | None) -> tuple[int, int, int]:
    """Find (channels, height, width) from the files' headers, and check that it fits in memory."""
    channels, first_size = 1, None
    for path in paths:
        with _opened(path) as image:
            channels = channels if _is_grey(image) else 3
            # The base class reads the header alone, where PNG's own method would decode the file.
            on_its_side = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (
                5,
                6,
                7,
                8,
            )
            width, height = (
                image.size[::-1] if on_its_side and image.format != "TIFF" else image.size
            )
        size = (side, side) if side else (width, height)
        first_size = first_size or size
        if size != first_size:
            raise ValueError(
                f"{path} is {width} x {height} pixels, but {paths[0]} is {first_size[0]} x "
                f"{first_size[1]}. Set image_size, such as 32, to resize every image."
            )
        if path in (paths[0], paths[-1]):  # at once, and again when the channels are known
            require_memory(len(paths) * channels * size[0] * size[1], root)
    return channels, size[1], size[0]


def _decode(path: Path, pixel_max: float | None) -> Tensor:
    """Return one image as a viewer shows it: upright, and on white where it is transparent."""
    with _opened(path) as image:
        upright = ImageOps.exif_transpose(image)
        deep = upright.mode.startswith(("I", "F"))  # converting these would clip them to 8 bits
        if upright.has_transparency_data and not deep:
            paper = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(paper, upright.convert("RGBA"))
        shown = upright if deep else upright.convert("L" if _is_grey(image) else "RGB")
        values = np.atleast_3d(np.asarray(shown))
    white = white_level(str(path), values, pixel_max, values) if deep else 255.0
    return torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1).div_(white).clamp_(0, 1)
