import io
import zlib

from PIL import Image

# Otherwise the first call imports the file formats.
Image.preinit()


def handler(event: dict[str, str], context: object) -> object:
    small = io.BytesIO()
    with Image.open(event["picture"]) as picture:
        picture.thumbnail((200, 200))
        picture.save(small, "JPEG")
    return {"size": small.tell(), "crc": zlib.crc32(small.getvalue())}
