"""Which crates a package links, by Cargo's own account."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from audit import CHECKOUT, output_of

# The root package's manifest lies at the top of the checkout, and its source here.
COMMAND_FOLDER = CHECKOUT / "host/cli"


@dataclass(eq=False)
class Crate:
    name: str
    version: str
    # Only ours have one.
    folder: Path | None
    dependencies: list["Crate"] = field(default_factory=list)

    def closure(self) -> set["Crate"]:
        found, rest = set(), [self]
        while rest:
            if (crate := rest.pop()) not in found:
                found.add(crate)
                rest += crate.dependencies
        return found


def tree(package: str, target: str) -> Crate:
    options = f"--locked --target {target} --edges normal,no-proc-macro --prefix depth"
    listing = output_of("cargo", "tree", "--package", package, *options.split())
    crates: dict[tuple[str, str], Crate] = {}
    ancestors: list[Crate] = []
    for depth, name, version, place in re.findall(
        r"(?m)^(\d+)(\S+) v(\S+)(?: \((/.*?)\))?", listing
    ):
        folder = Path(place) if place else None
        new = Crate(name, version, COMMAND_FOLDER if folder == CHECKOUT else folder)
        crate = crates.setdefault((name, version), new)
        del ancestors[int(depth) :]
        if ancestors:
            ancestors[-1].dependencies.append(crate)
        ancestors.append(crate)
    return ancestors[0]
