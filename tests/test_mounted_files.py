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
    "a_store_through_a_shared_mapping_changes_the_time_of_modification": "a store of the same byte",
    "a_fifo_keeps_the_times_of_its_reads_and_writes": "times that follow a FIFO's traffic",
}
UNSUPPORTED_IN_FOLDERS = {
    "a_write_or_a_new_owner_takes_a_files_capabilities": "extended attributes outside `user.`",
}

CASES = {}
for program, case in linux_programs.cases():
    if case.endswith("@layer") and case.removesuffix("@layer") not in UNSUPPORTED:
        CASES.setdefault(program, []).append(case)


def assert_pass(node, source, program, cases):
    done = node.run("-v", f"{source}:/var/tmp", "debian", f"/tests/{program}", *cases)
    assert done == Result(0, "".join(f"ok {case}\n" for case in cases)), done.err


def test_every_case_that_is_left_out_exists():
    left_out = {f"{name}@layer" for name in UNSUPPORTED | UNSUPPORTED_IN_FOLDERS}
    assert left_out <= {case for _, case in linux_programs.cases()}


@pytest.mark.parametrize("program", CASES)
def test_on_a_volume(node, program):
    assert_pass(node, "cases", program, CASES[program])


@pytest.mark.parametrize("program", CASES)
def test_in_a_host_folder(node, tmp_path, program):
    tmp_path.chmod(0o1777)
    cases = [case for case in CASES[program] if case.split("@")[0] not in UNSUPPORTED_IN_FOLDERS]
    assert_pass(node, tmp_path, program, cases)
