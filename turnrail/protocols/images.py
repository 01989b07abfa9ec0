"""An image's fields in each protocol. Its data is looked at only once the model is known to see."""

from turnrail.chat import Image
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import Past


class ImageUrl(Past):
    """Chat's."""

    url: str | None = None
    detail: str | None = None


class InputImage(Past):
    """That of Responses."""

    image_url: str | ImageUrl | None = None
    file_id: str | None = None
    detail: str | None = None


class ImageSource(Past):
    type: str | None = None
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    file_id: str | None = None


class ImageBlock(Past):
    """That of Messages."""

    source: ImageSource | None = None


def read_image_url(stated: str | ImageUrl | None, path: str, reader: BodyReader) -> Image:
    if not isinstance(stated, ImageUrl):
        return Image(path, stated or "", f"{path}.image_url")
    _check_detail(stated.detail, reader)
    return Image(path, stated.url or "", f"{path}.image_url.url")


def read_input_image(part: InputImage, path: str, reader: BodyReader) -> Image:
    _check_detail(part.detail, reader)
    if part.file_id and not part.image_url:
        return Image(path, "", f"{path}.file_id")
    return read_image_url(part.image_url, path, reader)


def read_image_block(block: ImageBlock, path: str) -> Image:
    source, param = block.source or ImageSource(), f"{path}.image"
    if source.data is not None:
        return Image(param, f"data:{source.media_type or ''};base64,{source.data}", f"{path}.source.data")
    field = "source.url" if source.url else "source.file_id" if source.file_id else "source"
    return Image(param, source.url or "", f"{path}.{field}")


def _check_detail(detail: str | None, reader: BodyReader) -> None:
    if detail == "low":
        reader.warn("detail: an image is read at the size that the model's processor chooses, even if low")
