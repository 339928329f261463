"""The programs of a build, and the source that each is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from audit import CHECKOUT, TARGET, AuditError, crates, dwarf, elf, sources
from audit.dwarf import Lines
from audit.sources import Owner

NODE_TARGET = "x86_64-unknown-none"
NODE = TARGET / "embedded" / NODE_TARGET / "node"
HOST_TARGET = "x86_64-unknown-linux-gnu"
KERNEL = "kernel"

# The processes that the one host program runs as, each with the crate that it lives in.
ROLES = {
    "daemon": "bulkhead-node",
    "network process": "bulkhead-uplink",
    "gateway": "bulkhead-functions",
    "shim": "bulkhead-shim",
}


@dataclass
class Program:
    name: str
    # Every file that counts, with those of its lines that have instructions.
    lines: Lines
    # A role or a total has none.
    binary: Path | None = None

    def files(self, owner: Owner) -> list[Path]:
        return [path for path in self.lines if sources.owner(path) == owner]

    def length(self, owner: Owner) -> int:
        return sum(map(sources.length, self.files(owner)))

    def code_lines(self) -> int:
        files = self.files(Owner.OURS) + self.files(Owner.CRATES)
        return sum(map(sources.code_lines, files))

    def lines_with_code(self, owner: Owner) -> int:
        return sum(len(self.lines[path]) for path in self.files(owner))

    def unsafe_blocks(self, owner: Owner) -> int:
        return sum(map(sources.unsafe_blocks, self.files(owner)))


def in_node(*, shared: bool) -> list[Program]:
    """The kernel comes first. Tenants share all but what is built from `compartment/`."""
    if not elf.is_elf(NODE / KERNEL):
        raise AuditError(f"there is no kernel in {NODE}. Run `make build` first")
    binaries = filter(elf.is_elf, NODE.iterdir())
    programs = []
    for binary in sorted(binaries, key=lambda path: (path.name != KERNEL, path.name)):
        crate = crates.tree(f"bulkhead-{binary.name}", NODE_TARGET)
        if shared != (CHECKOUT / "compartment" in (crate.folder or CHECKOUT).parents):
            programs.append(Program(binary.name, _lines(binary, crate), binary))
    return programs


def on_host() -> list[Program]:
    """The whole program, and then its roles. Only the debug build has line tables."""
    debug, release = TARGET / "debug/bulkhead", TARGET / "release/bulkhead"
    for binary in (debug, release):
        if not elf.is_elf(binary):
            raise AuditError(f"there is no {binary}. Run `make audit`, which builds it")
    root = crates.tree("bulkhead", HOST_TARGET)
    whole = Program("bulkhead", _lines(debug, root), release)
    linked = {crate.name: crate for crate in root.closure()}
    roles = [_part(whole, role, linked[name]) for role, name in ROLES.items() if name in linked]
    return [whole, *roles]


def together(name: str, programs: Iterable[Program]) -> Program:
    """What several programs link counts once."""
    lines: Lines = {}
    for program in programs:
        for path, numbers in program.lines.items():
            lines.setdefault(path, set()).update(numbers)
    return Program(name, lines)


def _lines(binary: Path, root: crates.Crate) -> Lines:
    """Line tables miss assembly, constants and macros, so our own crates count whole."""
    folders = [crate.folder for crate in root.closure() if crate.folder]
    lines: Lines = {path: set() for folder in folders for path in sources.files_of(folder)}
    for named, numbers in dwarf.lines_of(binary).items():
        lines.setdefault(sources.locate(named), set()).update(numbers)
    return lines


def _part(whole: Program, role: str, root: crates.Crate) -> Program:
    """The files of `whole` that lie in `root`, or in a crate that it depends on."""
    closure = root.closure()
    ours = {crate.folder for crate in closure}
    others = {f"{crate.name}-{crate.version}" for crate in closure}
    lines = {
        path: numbers
        for path, numbers in whole.lines.items()
        if sources.owner(path) != Owner.RUST
        and (ours.intersection(path.parents) or others.intersection(path.parts))
    }
    return Program(role, lines)
