"""The stressors that use up a machine, or call it at random. They run on Bulkhead alone.

Their workers may die. stress-ng itself must come to its end, and the node must survive.
"""

from conformance import stress
from conformance.suite import NOBODY, Group, Outcome, Outcomes, Suite
from support.commands import Result

STRESSORS = """
    bad-ioctl bigheap brk dev dev-shm enosys env forkheavy mlockmany mmapfork mmaphuge oom-pipe
    opcode procfs resources sysbadaddr sysfs sysinval vforkmany clone malloc pthread sleep stack
    zombie
"""
LIMITS = ["--memory", "128m", "--pids-limit", "256"]
LAUNCHERS = {"bad-ioctl": NOBODY}


def groups() -> list[Group]:
    def group(name: str) -> Group:
        command = [*LAUNCHERS.get(name, []), *stress.command(name, seconds=5), "--pathological"]
        return Group(name, command, flags=LIMITS, on_linux=False)

    return [group(name) for name in sorted(STRESSORS.split())]


def read(group: Group, result: Result) -> Outcomes:
    if "successful run completed" not in result.err:
        return {group.name: Outcome.FAILED}
    return {group.name: Outcome.SKIPPED if stress.GAVE_UP.search(result.err) else Outcome.PASSED}


SUITE = Suite(groups, read, least_share=1.0)
