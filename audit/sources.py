"""Whose a source file is, and what it holds. Lengths include blank lines and comments."""

import os
import re
from enum import Enum, auto
from functools import cache
from pathlib import Path

from audit import CHECKOUT, TARGET, AuditError

CARGO_HOME = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
SUFFIXES = {".rs", ".s", ".S", ".ld"}
# rustfmt closes a top-level module with a brace in the first column.
TEST_MODULE = re.compile(
    r"^#\[cfg\((?:test|all\(test,[^\n]*)\)\]\n(?:#\[[^\n]*\n)*mod \w+ \{\n.*?^\}\n",
    re.MULTILINE | re.DOTALL,
)
RUSTS_OWN = re.compile(r"^/rustc/|^/rust/deps/|/lib/rustlib/src/")


class Owner(Enum):
    OURS = auto()
    CRATES = auto()
    RUST = auto()


def locate(named: Path) -> Path:
    """Undoes what the node's build does to paths, in host/node/embed/build/compile.rs."""
    first, *rest = named.parts
    return CARGO_HOME.joinpath(*rest) if first == "cargo" else CHECKOUT / named


@cache
def owner(path: Path) -> Owner:
    if RUSTS_OWN.search(str(path)):
        return Owner.RUST
    # What lies in the target folder was written by a crate's build script.
    is_ours = CHECKOUT in path.parents and not {CARGO_HOME, TARGET}.intersection(path.parents)
    return Owner.OURS if is_ours else Owner.CRATES


def files_of(crate_folder: Path) -> set[Path]:
    """All of a crate of ours but its tests and its build script, whether it is compiled or not."""
    paths = [*(crate_folder / "src").rglob("*"), *crate_folder.glob("*.ld")]
    return {path for path in paths if path.suffix in SUFFIXES and not _is_test(path)}


def length(path: Path) -> int:
    return _without_tests(path).count("\n")


def code_lines(path: Path) -> int:
    """Those that are neither blank nor only a comment."""
    lines = map(str.strip, _without_tests(path).splitlines())
    return sum(1 for line in lines if line and not line.startswith("//"))


def unsafe_blocks(path: Path) -> int:
    return len(re.findall(r"\bunsafe\s*\{", re.sub(r"//.*", "", _without_tests(path))))


def _is_test(source: Path) -> bool:
    path = source.relative_to(CHECKOUT)
    return "tests" in path.parts or path.stem == "tests" or path.stem.endswith("_tests")


@cache
def _without_tests(path: Path) -> str:
    try:
        return TEST_MODULE.sub("", path.read_text(errors="replace"))
    except OSError as error:
        raise AuditError(f"cannot count {path}: {error.strerror}. Build again first") from error
