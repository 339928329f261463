"""The kernel calls that a program's machine code can make.

From each `syscall` instruction it walks back along every path, into callers too, to the constant
that reaches `rax`. A path that loses the trail is reported, and never guessed at.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from audit import CHECKOUT, output_of

_LINE = re.compile(
    r"^(?:\w+ <.*>:|\s*(\w+):\t(?:(?:addr32|lock|notrack) )?(\S+) *([^#<\n]*).*)$", re.M
)
_REGISTER = re.compile(r"[re]?([abcd])[xlh]|[re]?(si|di|bp|sp)l?|(r\d+)[dwb]?")
_WHOLE_REGISTER = re.compile(r"[re]([abcd]x|si|di|bp)|r\d+d?")
_ENDS_A_PATH = {"jmp", "ret", "ud2", "int3"}
_ONLY_READS = {"cmp", "test", "bt", "push"}
_KEPT_BY_CALLS = {"b", "bp", "r12", "r13", "r14", "r15"}
_WRITES_UNNAMED = {
    "syscall": {"a", "c", "r11"},
    "cpuid": {"a", "b", "c", "d"},
    "rep": {"c", "si", "di"},
    "cmpxchg": {"a"},
    "cdqe": {"a"},
    **{name: {"a", "d"} for name in ("mul", "imul", "div", "idiv", "rdtsc", "cdq", "cqo")},
}


class Instruction(NamedTuple):
    name: str
    operands: list[str]


@dataclass
class Usage:
    calls: set[str] = field(default_factory=set)
    # How many `syscall` instructions have a path on which the number was not found.
    untraced: int = 0


def offered() -> list[str]:
    """In the order of their numbers, which start at 1."""
    text = (CHECKOUT / "abi/kernel/src/call/mod.rs").read_text()
    body = text.partition("pub enum Call {")[2].partition("\n    }")[0]
    return re.findall(r"(?m)^ +(\w+),$", body)


def used_by(binary: Path) -> Usage:
    code, names, usage = _Code(binary), dict(enumerate(offered(), 1)), Usage()
    for index, instruction in enumerate(code.instructions):
        if instruction.name == "syscall":
            numbers = code.values(index, "a")
            usage.calls.update(name for number, name in names.items() if number in numbers)
            usage.untraced += not numbers <= names.keys()
    return usage


class _Code:
    def __init__(self, binary: Path) -> None:
        self.instructions: list[Instruction] = []
        self._addresses: list[str] = []
        self._functions: set[int] = set()
        self._branches_to: dict[str, list[int]] = defaultdict(list)
        listing = output_of("objdump", "-d", "-Mintel", "--no-show-raw-insn", binary)
        for address, name, operands in _LINE.findall(listing):
            index = len(self.instructions)
            if not address:
                self._functions.add(index)
                continue
            self.instructions.append(Instruction(name, operands.strip().split(",")))
            self._addresses.append(address)
            if name.startswith(("j", "call")):
                self._branches_to[operands.strip()].append(index)

    def values(self, index: int, register: str) -> set[int | None]:
        """What a register can hold before an instruction. `None` is anything."""
        values: set[int | None] = set()
        seen, rest = set(), [(index, register)]
        while rest:
            if (place := rest.pop()) in seen:
                continue
            seen.add(place)
            index, register = place
            # A branch changes no register on its way.
            branches = self._branches_to[self._addresses[index]]
            rest += [(branch, register) for branch in branches]
            if self._follows_on(index):
                for origin in _origins(self.instructions[index - 1], register):
                    if isinstance(origin, str):
                        rest.append((index - 1, origin))
                    else:
                        values.add(origin)
            elif not branches:
                values.add(None)
        return values

    def _follows_on(self, index: int) -> bool:
        """Whether the instruction before can run into it. Padding after a jump cannot."""
        while index not in self._functions:
            index -= 1
            before = self.instructions[index]
            if not _is_padding(before) or self._branches_to[self._addresses[index]]:
                return before.name not in _ENDS_A_PATH
        return False


def _is_padding(instruction: Instruction) -> bool:
    name, operands = instruction
    return name in ("nop", "cs", "data16") or (name, operands) == ("xchg", ["ax", "ax"])


def _origins(instruction: Instruction, register: str) -> list[str | int | None]:
    """Where a register's value after an instruction is from: a register before, or a constant."""
    name, operands = instruction
    if name == "call":
        return [register if register in _KEPT_BY_CALLS else None]
    if register in _WRITES_UNNAMED.get(name, ()):
        return [None]
    if _is_padding(instruction) or name in _ONLY_READS or name.startswith("j"):
        return [register]
    written = operands if name in ("xchg", "xadd") else operands[:1]
    if register not in map(_register, written):
        return [register]
    if _WHOLE_REGISTER.fullmatch(operands[0]):
        source = operands[-1]
        if name == "mov":
            return [int(source, 16) if source.startswith("0x") else _register(source)]
        if name.startswith("cmov"):
            return [register, _register(source)]
    return [None]


def _register(operand: str) -> str | None:
    """One name for all of a register's widths."""
    match = _REGISTER.fullmatch(operand)
    return match and "".join(match.groups(""))
