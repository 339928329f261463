"""Counts our lines in ring 0, blank lines and comments included, and fails above the limit."""

import re
import subprocess
import sys
from pathlib import Path

LIMIT = 10_000
CHECKOUT = Path(__file__).resolve().parent.parent
SOURCE_SUFFIXES = {".rs", ".s", ".S", ".ld"}
# rustfmt closes a top-level module with a brace in the first column.
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{\n.*?^\}\n", re.MULTILINE | re.DOTALL)


def crate_folders() -> set[Path]:
    """The kernel, and every crate of ours that it links."""
    tree = "cargo tree --locked -p bulkhead-kernel --target x86_64-unknown-none -e normal"
    listing = subprocess.check_output(tree.split(), cwd=CHECKOUT, text=True)
    return {Path(folder) for folder in re.findall(r" \((/.*?)\)", listing)}


def runs_in_ring_0(source: Path) -> bool:
    path = source.relative_to(CHECKOUT)
    is_test = "tests" in path.parts or path.stem == "tests" or path.stem.endswith("_tests")
    return path.suffix in SOURCE_SUFFIXES and path.name != "build.rs" and not is_test


def main() -> None:
    sources = {path for folder in crate_folders() for path in folder.rglob("*")}
    texts = (TEST_MODULE.sub("", path.read_text()) for path in sources if runs_in_ring_0(path))
    lines = sum(text.count("\n") for text in texts)
    print(f"Ring 0 holds {lines:,} lines of at most {LIMIT:,}.")
    if lines > LIMIT:
        sys.exit("That is too many: move something to ring 3.")


if __name__ == "__main__":
    main()
