"""Reports on the last build, and fails if it is over a limit."""

import argparse
import sys

from audit import AuditError, calls, elf, gadgets, limits, programs, table
from audit.programs import Program
from audit.sources import Owner


def quick(shared: list[Program], total: Program) -> list[limits.Limit]:
    rows = [table.line_cells(program) for program in (*shared, total)]
    print(table.render(table.LINE_COLUMNS, rows), table.LINE_LEGEND, sep="\n\n")
    return []


def full(shared: list[Program], total: Program) -> list[limits.Limit]:
    kernel, *tasks = shared
    unshared, host = programs.in_node(shared=False), programs.on_host()
    usage = {task.name: calls.used_by(task.binary) for task in tasks + unshared if task.binary}
    call_cells = {kernel.name: f"offers {len(calls.offered())}"}
    for name, used in usage.items():
        call_cells[name] = f"{'at least ' if used.untraced else ''}{len(used.calls)}"

    def row(program: Program) -> table.Row:
        unsafe = f"{program.unsafe_blocks(Owner.OURS)} + {program.unsafe_blocks(Owner.CRATES):,}"
        cells = [*table.line_cells(program), unsafe, call_cells.get(program.name, "")]
        if binary := program.binary:
            cells += [f"{elf.image_size(binary) / 1024:,.0f}", f"{gadgets.count(binary):,}"]
        return cells

    columns = table.LINE_COLUMNS + table.OTHER_COLUMNS
    linux = gadgets.in_linux()
    rows = [
        table.heading("Shared by tenants"),
        *map(row, [*shared, total]),
        table.heading("Not shared by tenants"),
        *map(row, unshared),
        table.heading("Host, and its roles"),
        *map(row, host),
        table.heading("For comparison"),
        ["Debian's Linux", *[""] * (len(columns) - 2), f"{linux:,}"],
    ]
    print(table.render(columns, rows), f"{table.LINE_LEGEND} {table.OTHER_LEGEND}\n", sep="\n\n")
    for name, used in usage.items():
        doubt = f" Call sites not fully traced: {used.untraced}." if used.untraced else ""
        print(f"{name} calls {', '.join(sorted(used.calls))}.{doubt}")
    return [limits.on_gadgets(gadgets.count(programs.NODE / programs.KERNEL), linux)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m audit", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="count only the lines that tenants share"
    )
    report = quick if parser.parse_args().quick else full
    try:
        shared = programs.in_node(shared=True)
        total = programs.together("all, each file once", shared)
        checked = limits.on_lines(shared[0], total) + report(shared, total)
    except AuditError as error:
        sys.exit(f"error: {error}")
    print("", *checked, sep="\n")
    sys.exit(0 if all(limit.holds for limit in checked) else 1)


if __name__ == "__main__":
    main()
