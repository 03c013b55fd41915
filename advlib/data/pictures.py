"""Decode image files with Pillow, as a viewer shows them."""

import mimetypes
import re
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps

from advlib.data.pixels import Block

# Pillow knows these too, but hands them to other programs, or cannot decode them at all.
NOT_RASTER = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Their further frames are the previews or the layers of the first.
ONE_PICTURE = {"MPO", "PSD"}


def raster_formats() -> list[str]:
    Image.preinit()  # puts the common formats first
    Image.init()
    return [name for name in Image.ID if name not in NOT_RASTER]


@cache
def is_image_suffix(suffix: str) -> bool:
    known = Image.registered_extensions().get(suffix.lower()) in {*raster_formats(), "MPO"}
    # An image that Pillow cannot open, such as a .heic file, should fail and not go missing.
    return known or (mimetypes.guess_type(f"image{suffix}")[0] or "").startswith("image/")


def decode(path: str, formats: list[str]) -> Block:
    try:
        # Given a path, Pillow maps the file, and then garbles a TIFF that lies on its side.
        with open(path, "rb") as file, Image.open(file, formats=formats) as image:
            _refuse_partial_reading(image)
            ImageOps.exif_transpose(image, in_place=True)
            return Block(path, picture_values(image))
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can make Pillow raise almost anything
        cause = "not a raster image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise ValueError(f"Cannot read {path} ({cause}). Replace it or remove it.") from error


def picture_values(image: Image.Image) -> np.ndarray:
    """Return a grey or RGB array of shape (1, C, H, W), on white where it was transparent."""
    if not image.mode.startswith(("I", "F")):  # converting those would clip them to 8 bits
        mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)[None]


def _refuse_partial_reading(image: Image.Image) -> None:
    if getattr(image, "is_animated", False) and image.format not in ONE_PICTURE:
        raise ValueError("it holds several pages or frames, and each needs a file of its own")
    if image.mode.startswith(("I", "F")):
        return
    # Pillow shows the depth of a colour file only in TIFF's tag or its decoder's raw mode.
    bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    if max(bits) > 8 or re.search(r";16[BLN]", str(getattr(image, "tile", ""))):
        raise ValueError(
            "it has 16-bit channels, of which Pillow keeps only the top 8 bits; such images can "
            "be given as arrays or a Dataset, with pixel_max"
        )
