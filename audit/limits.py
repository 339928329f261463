"""The sizes that the documents promise."""

from typing import NamedTuple

from audit.programs import Program
from audit.sources import Owner

KERNEL_LINES = 10_000
SHARED_LINES = 30_000
TIMES_FEWER_GADGETS = 50


class Limit(NamedTuple):
    subject: str
    figure: int
    most: int
    remedy: str

    @property
    def holds(self) -> bool:
        return self.figure <= self.most

    def __str__(self) -> str:
        verdict = "" if self.holds else f" That is too many: {self.remedy}."
        return f"{self.subject}: {self.figure:,} of at most {self.most:,}.{verdict}"


def on_lines(kernel: Program, shared: Program) -> list[Limit]:
    return [
        Limit(
            "Our lines in ring 0", kernel.length(Owner.OURS), KERNEL_LINES, "move some to ring 3"
        ),
        Limit(
            "Lines that tenants share, with crates, less comments and blanks",
            shared.code_lines(),
            SHARED_LINES,
            "move some into the compartment, or do without a crate",
        ),
    ]


def on_gadgets(kernel: int, linux: int) -> Limit:
    subject = f"Gadgets in the kernel, 1/{linux // kernel} of the {linux:,} in Debian's"
    return Limit(subject, kernel, linux // TIMES_FEWER_GADGETS, "make the kernel's code smaller")
