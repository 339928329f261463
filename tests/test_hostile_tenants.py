"""Tenants that call the kernel directly fail alone, while a neighbour's work comes out right."""

import json

import pytest

from support import tenants
from support.commands import Result, wait_until
from support.tenants import started

LIMITS = ["--memory", "16m", "--pids-limit", "50"]
NEVER_END = ["ring_the_doorbell_for_ever", "never_answer"]
SELF_DESTRUCT = set(tenants.names_in("sabotage", "HELPER")) - {*NEVER_END, "call_at_random"}


@pytest.fixture(autouse=True)
def neighbour(node, tenants_image):
    with started(node, "neighbours honest") as process:
        yield
        assert process.communicate() == (b"right\n", b"")


@pytest.mark.parametrize(
    ("program", "case"),
    [(program, case) for program in ("authority", "guarded") for case in tenants.names_in(program)],
)
def test_what_was_not_granted_is_refused(node, program, case):
    assert node.run("tenants", f"/{program}", case) == Result(0, f"ok {case}\n")


@pytest.mark.parametrize("flags", [["--user", "1000"], ["--cap-drop", "NET_RAW"]])
def test_a_compartment_that_starts_without_privilege_is_guarded(node, flags):
    assert node.run(*flags, "tenants", "/guarded", "--helper", "is_guarded") == Result(0)


@pytest.mark.parametrize("resource", tenants.names_in("exhaustion"))
def test_exhausting_a_resource_meets_the_tenants_own_limit(node, resource):
    assert node.run(*LIMITS, "tenants", "/exhaustion", resource) == Result(0)


@pytest.mark.parametrize("how", sorted(SELF_DESTRUCT))
def test_a_tenant_that_wrecks_itself_ends_alone(node, how):
    with started(node, f"sabotage {how}", *LIMITS, "--timeout", "2") as tenant:
        _, errors = tenant.communicate()
        assert tenant.returncode >= 0
        assert b"panicked" not in errors


@pytest.mark.parametrize("seed", range(4))
def test_random_kernel_calls_harm_nobody_else(node, seed):
    with started(node, f"sabotage call_at_random {seed}", *LIMITS, "--timeout", "20") as tenant:
        tenant.communicate()
        assert tenant.returncode >= 0


@pytest.mark.parametrize("how", NEVER_END)
def test_a_tenant_that_never_cooperates_delays_nobody_and_can_be_killed(node, how):
    with started(node, f"sabotage {how}", "--name", how) as tenant:
        assert node.run("busybox", "echo", "served") == Result(0, "served\n")
        for command in ("pause", "unpause", "kill"):
            node(command, how).checked()
        assert tenant.wait() == 137


def test_a_session_is_given_and_taken_away_whatever_the_tenant_does(node):
    def doorbells():
        held = json.loads(node("inspect", "deaf").checked())[0]["Capabilities"]
        return sorted(each["Revoked"] for each in held if each["Kind"] == "Signal")

    with started(node, "sabotage never_answer", "--name", "deaf"):
        before = doorbells()
        with node.background("exec", "deaf", "/sabotage"):
            wait_until(lambda: doorbells() == [*before, False], "it has a further session")
        wait_until(lambda: doorbells() == [*before, True], "that session is revoked")


def test_pages_and_registers_reach_a_new_owner_zeroed(node):
    with started(node, "residue keep_registers_full", "--cpuset-cpus", "0"):
        for case in tenants.names_in("residue"):
            node.run("tenants", "/residue", "--helper", "fill_memory").checked()
            result = node.run("--cpuset-cpus", "0", "tenants", "/residue", case)
            assert result == Result(0, f"ok {case}\n")
