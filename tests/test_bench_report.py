"""The benchmark's figures, from samples to the page."""

import pytest

from bench import growth, report, rows
from bench.functions.figures import Figures
from bench.report import page
from bench.results import BULKHEAD, INSTRUCTIONS, LINUX, WALL, Finding, Results


def shown(results, section):
    """A table's lines, each a list of cells, by their first."""
    text = report.Found(None, results, Figures({})).sections()[section]
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return {first: rest for first, *rest in lines}


def test_a_row_shows_its_median_its_spread_and_its_ratio():
    results = Results({})
    results.add(WALL, BULKHEAD, {"stat": [900, 1000, 1100]})
    results.add(WALL, LINUX, {"stat": [4000]})
    assert shown(results, "osbench")["`stat`"] == ["1.00 µs ±10%", "4.00 µs", "0.25"]


def test_a_target_is_judged_by_its_worst_row_and_a_mean_needs_every_row():
    results = Results({})
    for row in rows.OSBENCH[1:]:
        results.add(INSTRUCTIONS, BULKHEAD, {row.name: [120 if row.name == "signal" else 10]})
        results.add(INSTRUCTIONS, LINUX, {row.name: [100]})
    targets = shown(results, "targets")
    assert targets["Each row of osbench"] == ["at most 1", "1.20 (`signal`)", "**short**"]
    assert "osbench, by geometric mean" not in targets


def test_growth_leaves_out_the_cost_of_no_work():
    results = Results({})
    for count, cost in zip(growth.counts("files"), (1000, 3000, 41000), strict=True):
        results.add(INSTRUCTIONS, BULKHEAD, {growth.key("files", count, growth.TIME): [cost]})
    assert shown(results, "growth")["`growth_files`"] == ["5,000", "3,000", "20.00"]


def test_a_row_fails_if_any_of_its_runs_does():
    twice = [rows.PAIRS[0]] * 2
    name = twice[0].name
    assert rows.by_row({name: [[1, 2], [3]]}, twice) == {name: [1, 2, 3]}
    assert rows.by_row({name: [[1, 2], []]}, twice) == {name: []}
    assert rows.by_row({name: [[1, 2]]}, twice) == {name: []}


def test_saved_results_load_as_they_were(tmp_path):
    results = Results({}, findings={WALL: {"quota": [Finding("share", 25.5, 23, 27)]}})
    results.add(WALL, LINUX, {"stat": [1, 2], "signal": []})
    results.save(tmp_path)
    found = report.load(tmp_path)
    assert (found.rows, found.faults()) == (results, ["signal failed on linux (wall)"])


def test_only_a_whole_run_is_published(tmp_path):
    with pytest.raises(SystemExit, match="not a whole run"):
        report.publish(report.Found(tmp_path, Results({}), Figures({})))


def test_the_page_has_a_place_for_each_table_and_keeps_its_prose():
    names = report.Found(None, Results({}), Figures({})).sections()
    text = page.filled(report.PAGE.read_text(), {name: f"TABLE {name}\n" for name in names})
    assert all(text.count(f"TABLE {name}\n") == 1 for name in names)
    assert "## Method" in text
