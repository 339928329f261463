#!/usr/bin/env python3
"""scripts/manual.py BINARY: prints bulkhead(1), which is made from each command's `--help`."""

import re
import subprocess
import sys
from collections.abc import Iterator

CLOSING = """.SH ENVIRONMENT
.TP
.B BULKHEAD_HOME
Holds images, compartments, volumes and the node's files. Each home has its own node.
.TP
.B BULKHEAD_QEMU
The program to run as QEMU.
.SH EXIT STATUS
.BR run " and " exec
end with the program's own status, 125 if Bulkhead has failed, 126 if the program cannot be run,
127 if it was not found, and 128+N after signal N.
.SH SEE ALSO
The pages in share/doc/bulkhead."""


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True, timeout=60)


def escaped(line: str) -> str:
    return r"\&" + line.replace("\\", r"\e").replace("-", r"\-")


def sections(binary: str, words: list[str]) -> Iterator[str]:
    summary, _, rest = output(binary, *words, "--help").partition("\n")
    if words:
        yield f".SS {escaped(' '.join(['bulkhead', *words]))}\n{escaped(summary)}\n.PP"
    else:
        yield f".SH NAME\nbulkhead \\- {summary}\n.SH SYNOPSIS"
    yield "\n".join([".nf", *map(escaped, rest.strip().splitlines()), ".fi"])
    if not words:
        yield ".SH COMMANDS"
    commands = rest.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", commands, re.MULTILINE):
        if name != "help":
            yield from sections(binary, [*words, name])


def main(binary: str) -> None:
    print(f'.TH BULKHEAD 1 "" "{output(binary, "--version").strip()}"')
    print(*sections(binary, []), CLOSING, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
