"""The stressors that use up a machine, or call it at random. They run on Bulkhead alone.

Processes may die of them. The compartment must end by itself, and the node must survive.
"""

from conformance import stress
from conformance.suite import Group, Suite

STRESSORS = """
    bad-ioctl bigheap brk dev dev-shm enosys env forkheavy mlockmany mmapfork mmaphuge oom-pipe
    opcode procfs resources sysbadaddr sysfs sysinval vforkmany clone malloc pthread sleep stack
    zombie
"""
LIMITS = ["--memory", "128m", "--pids-limit", "256"]
WHATEVER_ITS_STATUS = ["sh", "-c", '"$@"; true', "sh"]


def groups() -> list[Group]:
    def group(name: str) -> Group:
        command = [*WHATEVER_ITS_STATUS, *stress.command(name, seconds=5), "--pathological"]
        return Group(name, command, timeout=120, flags=LIMITS, on_linux=False)

    return [group(name) for name in sorted(STRESSORS.split())]


SUITE = Suite(groups, least_share=1.0)
