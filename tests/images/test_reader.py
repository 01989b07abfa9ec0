"""Files as people save them, damaged ones, and the limits."""

import base64
import random
import struct
import textwrap

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile
from transformers.image_utils import load_image

from tests.support.pictures import bomb, encoded, noise, opened, saved, url
from turnrail import chat
from turnrail.chat import ImageLimits, Refusal
from turnrail.images.reader import PictureReader

CLEAN = noise(60, 40)
FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def read(*files, warnings=None, reader=None, salt=None, **limits):
    images = [chat.Image(f"part.{at}", url(file), f"part.{at}.url") for at, file in enumerate(files)]
    reader = reader or PictureReader(ImageLimits(**limits))
    return reader.read(images, salt, [] if warnings is None else warnings)


def refusal(*files, **limits):
    with pytest.raises(Refusal) as caught:
        read(*files, **limits)
    assert caught.value.status == 400
    assert caught.value.message.startswith(f"{caught.value.param}: ")
    return caught.value


def assert_shows(picture, expected, tolerance=0):
    """Both to our own engine, and to one that does nothing but open the file."""
    with picture.opened() as ours:
        for image in (ours, opened(picture.url)):
            assert image.size == expected.size == (picture.width, picture.height)
            pixels, wanted = (np.asarray(each.convert("RGB"), dtype=int) for each in (image, expected))
            assert np.abs(pixels - wanted).mean() <= tolerance
    assert picture.url.startswith(f"data:{opened(picture.url).get_format_mimetype().replace('mpo', 'jpeg')};")


@pytest.fixture
def decodings(monkeypatch):
    calls, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: calls.append(image) or load(image))
    return calls


@pytest.mark.parametrize("format", FORMATS)
def test_a_plain_file_goes_on_unchanged_under_its_true_type(format):
    data = saved(CLEAN, format)
    [picture] = read(data)
    assert picture.url == f"data:image/{format.lower()};base64,{encoded(data)}"
    assert_shows(picture, CLEAN, tolerance=8)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_that_of_transformers_and_is_never_applied_twice(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = saved(CLEAN, format, exif=exif)
    [picture] = read(data)
    assert_shows(picture, load_image(url(data)), tolerance=2 if format == "JPEG" else 0)
    assert opened(picture.url).getexif().get(ExifTags.Base.Orientation, 1) == 1


def test_a_scan_in_sixteen_bits_keeps_its_greys():
    grey = CLEAN.convert("L")
    [picture] = read(saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)))
    assert_shows(picture, grey)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [noise(seed=5)]}),
        ("RGB", "PNG", {"exif": b"Exif\0\0not really"}),
        ("RGB", "JPEG", {"exif": b"Exif\0\0not really"}),
        ("1", "PNG", {}),
        ("P", "PNG", {}),
    ],
)
def test_other_ways_to_save_a_picture(mode, format, options):
    warnings = []
    [picture] = read(saved(CLEAN.convert(mode), format, **options), warnings=warnings)
    assert_shows(picture, CLEAN.convert(mode), tolerance=8)
    assert not warnings


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_is_its_first_frame_with_a_warning(format):
    warnings = []
    data = saved(CLEAN, format, save_all=True, append_images=[noise(60, 40, seed=9)])
    [picture] = read(data, warnings=warnings)
    assert_shows(picture, CLEAN, tolerance=8)
    assert getattr(opened(picture.url), "n_frames", 1) == 1
    assert warnings == ["part.0.url: the model is shown only the first frame of this animation"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: "data:image/png;base64," + "\r\n".join(textwrap.wrap(encoded(data), 76)) + "\n",
        lambda data: "data:image/png;base64," + encoded(data).rstrip("="),
        lambda data: "data:image/png;base64," + base64.urlsafe_b64encode(data).decode(),
        lambda data: "DATA:image/jpg;name=a.jpg;BASE64, " + encoded(data),
        lambda data: "data:;base64," + encoded(data),
    ],
)
@pytest.mark.parametrize("trailer", [b"", b"\0", b"\0\0"])
def test_data_urls_as_people_write_them(spell, trailer):
    data = saved(CLEAN) + trailer
    assert read(spell(data))[0].data == data


@pytest.mark.parametrize(
    "source", ["http://127.0.0.1:9/a.png", "file:///tmp/a.png", "/tmp/a.png", "", "data:image/png,%89PNG"]
)
def test_only_inline_data_is_taken(source):
    refused = refusal(CLEAN, source)
    assert (refused.param, refused.code) == ("part.1.url", "unsupported_field")
    assert "must be sent inline" in refused.message


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("data:image/png;base64,é", "not base64"),
        ("data:image/png;base64,AAAAA", "not base64"),
        (b"", "not a PNG, JPEG, WebP or GIF"),
        (b"%PDF-1.7", "not a PNG, JPEG, WebP or GIF"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "not a PNG, JPEG, WebP or GIF"),
        (saved(CLEAN, "TIFF"), "not a PNG, JPEG, WebP or GIF"),
        *[(saved(CLEAN, format)[:-200], "cannot be read") for format in FORMATS],
    ],
    ids=lambda value: repr(value[:14]),
)
def test_a_broken_file_is_refused_with_its_path_and_the_cause(file, cause):
    refused = refusal(CLEAN, file)
    assert (refused.param, refused.code) == ("part.1.url", "invalid_image")
    assert cause in refused.message


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_refused_or_else_opens_at_its_stated_size(format):
    rng, exif, outcomes = random.Random(format), Image.Exif(), set()
    exif[ExifTags.Base.Orientation] = 6
    whole = saved(CLEAN, format, exif=exif)
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(rng.choice([64, len(data)]))] = rng.randrange(256)
        try:
            [picture] = read(bytes(data), pixels=1 << 20)
        except Refusal:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        with picture.opened() as image:
            assert image.convert("RGB").size == opened(picture.url).size == (picture.width, picture.height)
    assert outcomes == {"read", "refused"}


def claiming(width, height):
    """A GIF whose header states this size."""
    data = saved(CLEAN, "GIF")
    return data[:6] + struct.pack("<HH", width, height) + data[10:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("files", "limits", "at", "words"),
    [
        ([CLEAN] * 1000, {}, 256, "may hold 256 images, and this has 1000"),
        ([CLEAN, bomb(9000)], {}, 1, "may have 80000000 pixels, and this has 9000x9000"),
        ([claiming(12000, 12000)], {}, 0, "may have 80000000 pixels"),
        ([claiming(65535, 65535)], {}, 0, "may have 80000000 pixels"),
        ([bomb(8000)] * 30, {}, 20, "1280000000 pixels together"),
        ([CLEAN, claiming(60000, 40)], {}, 1, "200 times the other"),
        ([saved(CLEAN, "JPEG") + b"\xff\xda" * 3000], {}, 0, "2000 scans"),
        ([CLEAN], {"bytes": 100}, 0, "may have 100 bytes"),
    ],
    ids=["count", "bomb", "larger", "largest", "sum", "strip", "scans", "bytes"],
)
def test_limits_are_checked_before_any_pixel_is_decoded(decodings, files, limits, at, words):
    refused = refusal(*files, **limits)
    assert (refused.param, refused.code) == (f"part.{at}.url", "image_too_large")
    assert words in refused.message
    assert not decodings


def test_a_photo_of_fifty_megapixels_and_a_scan_of_thirty_pages_are_taken():
    photo, page = saved(Image.new("L", (8192, 6144)), "JPEG"), saved(Image.new("1", (4961, 7016)))
    assert [picture.height for picture in read(photo, *[page] * 30)] == [6144, *[7016] * 30]


def test_an_image_is_decoded_once_for_each_salt(decodings):
    reader = PictureReader(ImageLimits())
    for salt in (None, None, "mine", "mine"):
        read(CLEAN, reader=reader, salt=salt)
    assert len({id(image) for image in decodings}) == 2
