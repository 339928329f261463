"""The C cases about files, on a volume and on a host folder.

A case `@layer` works in /var/tmp, so that is where those are mounted.
"""

import pytest

from support import linux_programs
from support.commands import Result

UNSUPPORTED = {
    "an_unnamed_file_can_be_given_names_unless_it_is_exclusive": "O_TMPFILE",
    "a_named_entry_grants_no_more_than_the_mask": "ACLs",
    "a_named_entry_can_deny_what_the_others_may_do": "ACLs",
    "a_default_list_takes_the_place_of_the_umask": "ACLs",
    "a_list_must_be_well_formed_and_a_plain_one_becomes_the_mode": "ACLs",
    "a_lease_needs_the_file_to_itself": "leases",
    "an_open_waits_until_the_lease_has_come_down": "leases",
    "one_of_two_who_wait_for_each_other_is_told": "deadlock detection",
}

CASES = {}
for program, case in linux_programs.cases():
    if case.endswith("@layer") and case.removesuffix("@layer") not in UNSUPPORTED:
        CASES.setdefault(program, []).append(case)


@pytest.fixture(params=["volume", "folder"])
def mount(request, tmp_path):
    tmp_path.chmod(0o1777)
    return f"{tmp_path if request.param == 'folder' else 'cases'}:/var/tmp"


def test_every_case_that_is_left_out_exists():
    assert {f"{name}@layer" for name in UNSUPPORTED} <= {case for _, case in linux_programs.cases()}


@pytest.mark.parametrize("program", CASES)
def test_on_a_mount(node, mount, program):
    done = node.run("-v", mount, "debian", f"/tests/{program}", *CASES[program])
    assert done == Result(0, "".join(f"ok {case}\n" for case in CASES[program])), done.err
