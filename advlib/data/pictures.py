"""Decode image files with Pillow, as a viewer shows them."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from advlib.data.pixels import Block

# Pillow knows these too, but hands them to other programs, or cannot decode them at all.
NOT_RASTER = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Their further frames are the previews or the layers of the first.
ONE_PICTURE = {"MPO", "PSD"}


def raster_formats() -> list[str]:
    Image.init()
    # They are tried in turn, and one without a signature is slow to rule out.
    return sorted(
        set(Image.ID) - NOT_RASTER, key=lambda name: (not Image.OPEN[name][1], name != "JPEG", name)
    )


@cache
def is_image_suffix(suffix: str) -> bool:
    known = Image.registered_extensions().get(suffix.lower()) in {*raster_formats(), "MPO"}
    # An image that Pillow cannot open, such as a .heic file, should fail and not go missing.
    return known or (mimetypes.guess_type(f"image{suffix}")[0] or "").startswith("image/")


def decode(path: str, formats: list[str]) -> Block:
    with _blaming(path), open(path, "rb") as file, Image.open(file, formats=formats) as image:
        if getattr(image, "is_animated", False) and image.format not in ONE_PICTURE:
            raise ValueError("it holds several pages or frames, and each needs a file of its own")
        return Block(path, _values(image))


def from_picture(name: str, image: Image.Image) -> Block:
    with _blaming(name):
        return Block(name, _values(image))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can make Pillow raise almost anything
        cause = "not a raster image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise ValueError(f"Cannot read {name} ({cause}). Replace it or remove it.") from error


def _values(image: Image.Image) -> np.ndarray:
    """Return a grey or RGB array of shape (1, C, H, W): upright, and on white where transparent."""
    deep = image.mode.startswith(("I", "F"))  # converting these would clip them to 8 bits
    if isinstance(image, ImageFile.ImageFile):  # straight from a file, with no transform applied
        if not deep:
            _refuse_deep_colour(image)
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image.filename = ""  # or Pillow maps the file, which garbles a TIFF on its side
            image = ImageOps.exif_transpose(image)
    if not deep:
        mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)[None]


def _refuse_deep_colour(image: ImageFile.ImageFile) -> None:
    # Pillow shows the depth of a colour file only in TIFF's tag or its decoder's raw mode.
    bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    if max(bits) > 8 or re.search(r";16[BLN]", str(image.tile)):
        raise ValueError(
            "it has 16-bit channels, of which Pillow keeps only the top 8 bits; such images can "
            "be given as arrays, with pixel_max"
        )
