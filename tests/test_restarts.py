"""Each driver and the switch can be killed under load. `make soak` does it a hundred times."""

import os

from support.traffic import survive_kills

KILLS = int(os.environ.get("SOAK_KILLS", "8"))


def test_no_byte_is_lost_or_crossed_when_a_system_task_is_killed(net, host):
    survive_kills(net, host, ["channel", "switch", "network", "disk", "balloon"], KILLS)
    assert "Crashed" not in net.logs()
