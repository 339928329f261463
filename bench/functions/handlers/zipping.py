import io
import zipfile
import zlib
from pathlib import Path


def handler(event: dict[str, str], context: object) -> object:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(Path(event["folder"]).iterdir()):
            # A bare entry has a fixed date and mode.
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return {"size": packed.tell(), "crc": zlib.crc32(packed.getvalue())}
