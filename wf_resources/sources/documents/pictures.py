"""Images, and pages drawn as images. Pillow and PDFium run in a parser's process."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.documents.pdf.pages import is_pdf, opened_pdf
from wf_resources.sources.files.parsers import isolated
from wf_resources.sources.limits import Unreadable

# Vendors take no longer side in a request with many images, and at most 5 MB of base64.
_LONGEST_SIDE = 2000
_MOST_BYTES = 3_500_000
_MOST_PAGES = 100
_SMALL_PNG = 500_000
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0|....ftypavif", re.DOTALL
)
_FORMATS = ["PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP", "AVIF"]
_HEIC = re.compile(rb"....ftyp(hei[cx]|mif1)", re.DOTALL)


def is_image(start: bytes) -> bool:
    return bool(_SIGNATURE.match(start) or _HEIC.match(start))


def image_pages(path: Path) -> Parsed:
    with _opened(path) as image:
        return Parsed([""] * _pages_of(image))


def count_pdf_pages(path: Path) -> int:
    """Blocks; raises ItemError."""
    return isolated(_pdf_length, path)


def render_pages(path: Path, page: int | None) -> list[tuple[str, bytes]]:
    """The media type and bytes of a page of a PDF or an image, or of each of an image's. Blocks; raises ItemError."""
    return isolated(_page_pictures, path, page)


def _pdf_length(path: Path) -> int:
    with opened_pdf(path) as document:
        return len(document)


def _page_pictures(path: Path, page: int | None) -> list[tuple[str, bytes]]:
    with path.open("rb") as file:
        start = file.read(1024)
    if is_image(start):
        numbers = range(1, len(image_pages(path).pages) + 1) if page is None else [page]
        if len(numbers) > _MOST_PAGES:
            raise Unreadable(f"it has more than {_MOST_PAGES} pages. Attach single ones: read it with `pages: true`.")
        return [_encoded(_frame(path, number)) for number in numbers]
    if is_pdf(start, named_so=True):
        return [_encoded(_drawn(path, page or 1))]
    raise Unreadable("only a PDF or an image can be attached. Put its text in the prompt, or save it as PDF.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import Image

    with path.open("rb") as file:
        if _HEIC.match(file.read(16)):
            raise Unreadable("it is a HEIC photo, which wf cannot open. Save it as JPEG.")
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise Unreadable("it has too many pixels to be opened. Save it smaller.") from error


def _pages_of(image: Any) -> int:
    # The further frames of other formats are an animation, or a camera's previews.
    return int(image.n_frames) if image.format == "TIFF" else 1


def _check_page(page: int, count: int) -> None:
    if not 1 <= page <= count:
        raise Unreadable(f"it has no page {page}. Pages count from 1, and its last is {count}.")


def _drawn(path: Path, number: int) -> Any:
    with opened_pdf(path) as document:
        _check_page(number, len(document))
        page = document[number - 1]
        return page.render(scale=(_LONGEST_SIDE - 0.5) / max(page.get_size())).to_pil().convert("RGB")


def _frame(path: Path, page: int) -> Any:
    from PIL import ExifTags, Image, ImageOps

    with _opened(path) as image:
        _check_page(page, _pages_of(image))
        image.seek(page - 1)
        across, down = map(float, image.info.get("dpi") or (1, 1))
        is_on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        upright = ImageOps.exif_transpose(image)
    if across > 0 and down > 0 and 1.2 < (stretch := across / down) < 5:
        # A fax has half as many lines to the inch as dots.
        wide, high = (stretch, 1.0) if is_on_its_side else (1.0, stretch)
        upright = upright.convert("L").resize((round(upright.width * wide), round(upright.height * high)))
    if upright.mode.startswith("I;16"):
        upright = upright.convert("I").point(lambda level: level / 256).convert("L")
    if upright.has_transparency_data:
        upright = _on_a_ground(upright.convert("RGBA"))
    upright = upright.convert("L" if upright.mode in ("1", "L") else "RGB")
    upright.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    # Nothing but the pixels goes to the model: a photo also holds where it was taken.
    upright.info.clear()
    return upright


def _on_a_ground(image: Any) -> Any:
    """White, unless all that is drawn is itself nearly white."""
    from PIL import Image

    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    is_lost = on_white.convert("L").histogram()[:230] == [0] * 230 and image.getchannel("A").getbbox()
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image) if is_lost else on_white


def _encoded(image: Any) -> tuple[str, bytes]:
    """Print and drawings stay sharp as PNG. Scans and photos are far smaller as JPEG."""
    image.save(data := io.BytesIO(), "PNG", compress_level=3)
    if data.tell() <= _SMALL_PNG:
        return "image/png", data.getvalue()
    for quality in (88, 70, 40):
        image.save(data := io.BytesIO(), "JPEG", quality=quality)
        if data.tell() <= _MOST_BYTES:
            break
    return "image/jpeg", data.getvalue()
