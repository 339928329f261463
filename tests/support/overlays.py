"""Real overlay mounts, in folders that are laid out as containerd's and podman's are."""

import io
import os
import stat
import tarfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import archives, commands


class LayerStore:
    """`kind` is `containerd`, `podman`, or `unknown` for one that lacks its program's own files."""

    def __init__(self, top: Path, kind: str) -> None:
        self.is_podmans, self.count = kind == "podman", 0
        self.folder = top / ("overlay" if self.is_podmans else "snapshots")
        self.folder.mkdir(parents=True)
        if self.is_podmans:
            (top / "overlay-layers").mkdir()
            (self.folder / "l").mkdir()
        elif kind == "containerd":
            (top / "metadata.db").touch()

    def layer(self, files: archives.Files) -> Path:
        self.count += 1
        own = self.folder / (uuid.uuid4().hex * 2 if self.is_podmans else str(self.count))
        layer = own / ("diff" if self.is_podmans else "fs")
        for folder in (layer, own / "work", own / "merged"):
            folder.mkdir(parents=True)
        if self.is_podmans:
            (self.folder / self._short_name(layer)).symlink_to(f"../{own.name}/diff")
        with tarfile.open(fileobj=io.BytesIO(archives.tar(files))) as archive:
            archive.extraction_filter = lambda member, _: member
            archive.extractall(layer)
        return layer

    @contextmanager
    def mount(
        self, lowers: Sequence[Path], upper: Path, naming: str = "absolute", options: str = ""
    ) -> Iterator[Path]:
        """The top layer comes first. `naming` may also be `relative` or `descriptors`."""
        names = [self._short_name(lower) for lower in lowers]
        own, start, descriptors = upper.parent, self.folder, []
        (own / "lower").write_text(":".join(names))
        if naming == "absolute":
            names = [str(self.folder / name) for name in names]
        elif naming == "descriptors":
            descriptors = [os.open(lower, os.O_RDONLY) for lower in lowers]
            names, start = list(map(str, descriptors)), Path("/proc/self/fd")
        elif self.is_podmans:
            own = Path(own.name)
        folders = f"lowerdir={':'.join(names)},upperdir={own / upper.name},workdir={own}/work"
        merged = upper.with_name("merged")
        command: list[commands.Argument] = ["mount", "-t", "overlay", "overlay", merged]
        command += ["-o", ",".join(filter(None, [folders, options]))]
        mounted = commands.run(command, cwd=start, pass_fds=descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        mounted.checked()
        try:
            yield merged
        finally:
            # This fails if anything still holds the mount.
            if (unmounted := commands.run(["umount", merged])).code != 0:
                commands.run(["umount", "--lazy", merged])
                unmounted.checked()

    def _short_name(self, layer: Path) -> str:
        name = layer.parent.name
        return f"l/{name[:26].upper()}" if self.is_podmans else f"{name}/fs"


def white_out(path: Path) -> None:
    os.mknod(path, stat.S_IFCHR, 0)


def describe(top: Path) -> dict[str, Any]:
    """All that a commit keeps of each file beneath `top`, but for its time."""
    paths = sorted(top.rglob("*"))
    first_names = {path.lstat().st_ino: path.name for path in reversed(paths)}

    def one(path: Path) -> Any:
        status, names = path.lstat(), os.listxattr(path, follow_symlinks=False)
        contents: object = None
        if stat.S_ISREG(status.st_mode):
            contents = archives.sha256(path.read_bytes()), first_names[status.st_ino]
        elif stat.S_ISLNK(status.st_mode):
            contents = path.readlink()
        xattrs = {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
        return stat.filemode(status.st_mode), status.st_uid, status.st_gid, contents, xattrs

    return {str(path.relative_to(top)): one(path) for path in paths}
