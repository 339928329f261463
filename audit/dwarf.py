"""Which source files and lines a binary's code comes from, by its DWARF line tables.

A table's rows give only the innermost line of inlined code, but its list of files also has those
that the code was inlined through. So the list decides which files reach the binary, and the rows
which lines have instructions. The rows of code that the linker dropped remain, at address zero.
"""

import os
import re
from pathlib import Path

from audit import AuditError, elf, output_of

Lines = dict[Path, set[int]]

# readelf may say where it found a string, before the string.
_NAME = r"(?:\([^)]*\): )*(.*)"
_FOLDER = re.compile(rf"^  (\d+)\t{_NAME}$", re.MULTILINE)
_FILE = re.compile(rf"^  (\d+)\t(\d+)[^\t\n]*\t(?:[^\t\n]*\t)*{_NAME}$", re.MULTILINE)
_STEP = re.compile(
    r"set Address to (?P<address>\w+)"
    r"|Set File Name to entry (?P<file>\d+)"
    r"|Advance Line by \S+ to (?P<line>\d+)"
    r"|and Line by \S+ to (?P<row>\d+)"
    r"|(?P<copy>Copy)"
    r"|(?P<end>End of Sequence)"
)


def lines_of(binary: Path) -> Lines:
    """Each file that reaches the binary, with those of its lines that have instructions."""
    code = [segment.addresses for segment in elf.segments(binary) if segment.is_code]
    bases = _bases(binary)
    dump = output_of("readelf", "--wide", "--debug-dump=rawline", binary)
    lines: Lines = {}
    for table in dump.split("\n  Offset: ")[1:]:
        header, _, program = table.partition("Line Number Statements:")
        if rows := _rows(program, code):
            base = bases.get(int(header.split(maxsplit=1)[0], 0), "")
            files = _files(header, base)
            for path in files.values():
                lines.setdefault(path, set())
            for file, line in rows:
                lines[files[file]].add(line)
    if not lines:
        raise AuditError(f"{binary} has no line tables. Its profile must keep them")
    # A C compiler also lists `<built-in>`.
    return {path: numbers for path, numbers in lines.items() if not path.name.startswith("<")}


def _bases(binary: Path) -> dict[int, str]:
    """The folder that each table's paths start from, by the table's offset."""
    dump = output_of("readelf", "--wide", "--debug-dump=info", "--dwarf-depth=1", binary)
    bases = {}
    for unit in dump.split("Compilation Unit @")[1:]:
        table = re.search(r"DW_AT_stmt_list.* (\w+)$", unit, re.MULTILINE)
        base = re.search(r"DW_AT_comp_dir.*(?:: |\) )(.*)$", unit, re.MULTILINE)
        if table and base:
            bases[int(table[1], 0)] = base[1]
    return bases


def _files(header: str, base: str) -> dict[int, Path]:
    folder_table, _, file_table = header.partition("The File Name Table")
    folders = dict(_FOLDER.findall(folder_table))
    return {
        int(number): _path(base, folders.get(folder, ""), name)
        for number, folder, name in _FILE.findall(file_table)
    }


def _path(base: str, folder: str, name: str) -> Path:
    """The node's build puts `.` or `cargo` in place of the start of each absolute path."""
    is_remapped = not base.startswith("/") and (folder or name).partition("/")[0] in (".", "cargo")
    return Path(os.path.normpath(Path("" if is_remapped else base, folder, name)))


def _rows(program: str, code: list[range]) -> set[tuple[int, int]]:
    """The file's number and the line, of each row that lies in `code`."""
    rows = set()
    file, line, is_linked = 1, 1, False
    for step in _STEP.finditer(program):
        match step.lastgroup:
            case "address":
                is_linked = any(int(step["address"], 0) in addresses for addresses in code)
            case "file":
                file = int(step["file"])
            case "line":
                line = int(step["line"])
            case "end":
                file, line, is_linked = 1, 1, False
            case _:
                line = int(step["row"] or line)
                if is_linked and line:
                    rows.add((file, line))
    return rows
