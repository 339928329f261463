"""The C programs in linux/. Passing on Linux proves a case; passing on Bulkhead is the test."""

import pytest

from support import linux_programs
from support.commands import Result

each_case = pytest.mark.parametrize(("program", "case"), linux_programs.cases())


def test_every_case_is_collected(linux):
    listed = [
        (program, case)
        for program in linux_programs.programs()
        for case in linux.run(f"/tests/{program}", "--list").checked().split()
    ]
    assert sorted(listed) == sorted(linux_programs.cases())


@each_case
def test_on_linux(linux, program, case):
    assert linux.run(f"/tests/{program}", case) == Result(0, f"ok {case}\n")


@each_case
def test_on_bulkhead(debian, program, case):
    assert debian.run("debian", f"/tests/{program}", case) == Result(0, f"ok {case}\n")


@pytest.mark.parametrize("cpus", [1, 4], indirect=True)
@pytest.mark.parametrize("program", ["epoll", "futexes", "memory", "pipes", "signals", "threads"])
def test_concurrency_holds_on_other_numbers_of_cpus(debian, program):
    result = debian.run("debian", f"/tests/{program}")
    assert (result.code, result.err) == (0, ""), result.out
