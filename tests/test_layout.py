"""Folders follow trust, so no crate depends on one that is trusted less."""

import json
from pathlib import Path

from support import CHECKOUT, commands

MAY_USE = {
    "abi": {"abi"},
    "lib": {"abi", "lib"},
    "kernel": {"abi", "lib"},
    "system": {"abi", "lib", "system"},
    "compartment": {"abi", "lib", "compartment"},
    "host": {"abi", "lib", "host"},
    "bench": {"abi", "lib", "host"},
}


def folder_of(path):
    # The root package is the command, in `host`.
    return next(iter(Path(path).relative_to(CHECKOUT).parts), "host")


def test_no_crate_depends_against_the_order_of_trust():
    command = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    packages = json.loads(commands.run(command, cwd=CHECKOUT).checked())["packages"]
    edges = [
        (package["name"], folder_of(Path(package["manifest_path"]).parent), used)
        for package in packages
        for used in package["dependencies"]
        if "path" in used and used["kind"] != "dev" and used["target"] != "cfg(loom)"
    ]
    assert len(edges) > len(packages)
    wrong = [
        (name, used["name"])
        for name, folder, used in edges
        if folder_of(used["path"]) not in MAY_USE[folder]
    ]
    assert wrong == []
