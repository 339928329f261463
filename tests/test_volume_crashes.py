"""A volume keeps every commit that sqlite3 acknowledged, whatever is killed under it."""

import pytest

from support.crashes import JOURNAL_MODES, KINDS


@pytest.mark.parametrize("mode", JOURNAL_MODES)
@pytest.mark.parametrize("kind", KINDS)
def test_acknowledged_commits_survive(crashing, crashed_node, kind, mode):
    for _ in range(3):
        crashing.round(kind, mode)
    assert "panic" not in crashed_node.logs()
