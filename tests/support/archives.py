"""Makes tar archives, OCI layouts and `docker save` archives in memory."""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODIFIED = 1_000_000_000
OCI = "application/vnd.oci.image"


@dataclass(frozen=True)
class Entry:
    data: bytes = b""
    mode: int = 0o644
    kind: bytes = tarfile.REGTYPE
    target: str = ""


Files = Mapping[str, Entry | bytes]


def folder(mode: int = 0o755) -> Entry:
    return Entry(mode=mode, kind=tarfile.DIRTYPE)


def program(data: bytes) -> Entry:
    return Entry(data, 0o755)


def symlink(target: str) -> Entry:
    return Entry(mode=0o777, kind=tarfile.SYMTYPE, target=target)


def hard_link(target: str) -> Entry:
    return Entry(kind=tarfile.LNKTYPE, target=target)


def add_files(archive: tarfile.TarFile, files: Files) -> None:
    for name, value in files.items():
        entry = Entry(value) if isinstance(value, bytes) else value
        header = tarfile.TarInfo(name)
        header.type, header.mode, header.linkname = entry.kind, entry.mode, entry.target
        header.size, header.mtime = len(entry.data), MODIFIED
        archive.addfile(header, io.BytesIO(entry.data))


def tar(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        add_files(archive, files)
    return buffer.getvalue()


def write_folder(top: Path, files: Mapping[str, bytes]) -> Path:
    for name, data in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data)
    return top


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def blob_path(data: bytes) -> str:
    return f"blobs/sha256/{sha256(data)}"


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{sha256(data)}", "size": len(data)}


def _config(layers: Sequence[bytes], architecture: str, settings: Mapping[str, Any]) -> bytes:
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}" for layer in layers]}
    platform = {"architecture": architecture, "os": "linux"}
    return _json({**platform, "config": settings, "rootfs": rootfs})


def oci_layout(
    name: str, layers: Sequence[bytes], architecture: str = "amd64", **settings: Any
) -> dict[str, bytes]:
    config = _config(layers, architecture, settings)
    manifest = _json(
        {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": _descriptor("config.v1+json", config),
            "layers": [_descriptor("layer.v1.tar", layer) for layer in layers],
        }
    )
    names = {"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name}
    listed = _descriptor("manifest.v1+json", manifest) | {"annotations": names}
    return {
        "oci-layout": _json({"imageLayoutVersion": "1.0.0"}),
        "index.json": _json({"schemaVersion": 2, "manifests": [listed]}),
        **{blob_path(blob): blob for blob in (config, manifest, *layers)},
    }


def docker_save_25(name: str, layers: Sequence[bytes]) -> dict[str, bytes]:
    """Docker 25 and later write an OCI layout with a manifest.json beside it."""
    config = blob_path(_config(layers, "amd64", {}))
    image = {"Config": config, "RepoTags": [name], "Layers": list(map(blob_path, layers))}
    return oci_layout(name, layers) | {"manifest.json": _json([image])}


def docker_save_24(name: str, layers: Sequence[bytes]) -> dict[str, bytes]:
    """Its layers are compressed, which Docker accepts though no name says so."""
    config = _config(layers, "amd64", {})
    members = {f"{sha256(layer)}/layer.tar": gzip.compress(layer) for layer in layers}
    image = {"Config": f"{sha256(config)}.json", "RepoTags": [name], "Layers": list(members)}
    return members | {f"{sha256(config)}.json": config, "manifest.json": _json([image])}
