"""What `make conformance` makes of outcomes, and of its list of failures. No node runs here."""

import pytest

from conformance import cpython
from conformance.runner import failures
from conformance.runner.comparison import Comparison
from conformance.runner.failures import Case
from conformance.runner.verdict import Verdict
from conformance.suite import Group, Outcome, Suite, find_suites
from support.commands import Result

PASSED, FAILED, SKIPPED = Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED
LINUX = {"a": PASSED, "b": PASSED, "c": FAILED}


def problems(bulkhead, known=(), whole=True, accidents=(), **floor):
    group = Comparison("suite", "group", LINUX, bulkhead, accidents=list(accidents))
    verdict = Verdict("suite", Suite(list, **floor), [group], whole)
    return list(verdict.problems([Case("suite", "group", name) for name in known]))


def test_only_what_passes_on_linux_counts():
    assert problems({"a": PASSED, "b": PASSED, "c": FAILED}, least_share=1.0) == []


@pytest.mark.parametrize("other", [{"b": FAILED}, {"b": SKIPPED}, {}])
def test_a_case_that_does_not_pass_must_be_listed(other):
    (problem,) = problems({"a": PASSED} | other)
    assert problem.startswith("suite:group b: ")
    assert problems({"a": PASSED} | other, known=["b"]) == []


def test_an_entry_must_go_when_its_case_passes_or_is_gone():
    passes, gone = problems({"a": PASSED, "b": PASSED}, known=["b", "z"])
    assert passes.startswith("suite:group b: passes")
    assert gone.startswith("suite:group z: no such case")


@pytest.mark.parametrize("floor", [{"least_share": 0.51}, {"least_count": 2}])
def test_listed_failures_count_against_the_floor_of_a_whole_suite(floor):
    (problem,) = problems({"a": PASSED}, known=["b"], **floor)
    assert "floor" in problem
    assert problems({"a": PASSED}, known=["b"], whole=False, **floor) == []


def test_an_accident_fails_the_run_though_every_case_passed():
    assert problems({"a": PASSED, "b": PASSED}, accidents=["lost"]) == ["suite:group: lost"]


def test_a_complete_suite_gets_no_new_entries():
    earlier = failures.parse("complete: done\ndone:g old # why")
    now = failures.parse("done:g old # other words\ndone:g new one # why\nopen:g new # why")
    assert failures.additions(now, earlier) == [Case("done", "g", "new one")]


def test_an_entry_needs_a_reason():
    with pytest.raises(SystemExit, match="REASON"):
        failures.parse("suite:group case")


def test_every_entry_is_of_a_suite_that_exists():
    listed = failures.current()
    assert {case.suite for case in listed.reasons} | listed.complete <= set(find_suites())


def test_a_python_case_that_never_ends_has_failed():
    output = "@@ failed a\nnoise\n@@ passed a\n@@ failed b\n"
    assert cpython.read(Group("module", []), Result(137, output)) == {"a": PASSED, "b": FAILED}
