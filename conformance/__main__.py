"""Runs outside suites on Bulkhead and on the host's Linux, and compares them case by case."""

import argparse
import os
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from conformance import OUTPUT
from conformance.runner import container, failures
from conformance.runner.bulkhead_side import BulkheadSide, in_own_store
from conformance.runner.comparison import Comparer, Comparison
from conformance.runner.failures import Case
from conformance.runner.linux_side import LinuxSide
from conformance.runner.verdict import Verdict
from conformance.suite import Group, Suite, find_suites


def parse_options(suites: Mapping[str, Suite]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m conformance", description=__doc__)
    add = parser.add_argument
    add("chosen", nargs="*", metavar="SUITE[:GROUP]", help=f"suites: {', '.join(suites)}")
    add("--jobs", type=int, default=2, help="how many groups run at once (default: 2)")
    add("--resume", action="store_true", help="keep saved outcomes, and run what has not passed")
    add("--refresh", action="store_true", help="run on Linux even if its result is cached")
    add("--image", help="use this copy of the image, and the node, in $BULKHEAD_HOME")
    add("--unpacked", type=Path, metavar="DIR", help="use this copy of the image on Linux")
    options = parser.parse_args()
    if unknown := {each.partition(":")[0] for each in options.chosen} - set(suites):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}. --help lists them")
    if options.image and "BULKHEAD_HOME" not in os.environ:
        parser.error("--image needs $BULKHEAD_HOME")
    barred = {name for name, suite in suites.items() if suite.needs_root and os.geteuid() != 0}
    if named := barred & {each.partition(":")[0] for each in options.chosen}:
        parser.error(f"{min(named)} needs root")
    if barred and not options.chosen:
        print(f"Leaving out what needs root: {', '.join(sorted(barred))}")
    options.chosen = options.chosen or [name for name in suites if name not in barred]
    return options


def choose(name: str, suite: Suite, chosen: Sequence[str]) -> tuple[Sequence[Group], bool]:
    """The groups to run, and whether those are all."""
    if name in chosen:
        return suite.groups(), True
    wanted = [each.removeprefix(f"{name}:") for each in chosen if each.startswith(f"{name}:")]
    groups = {group.name: group for group in suite.groups()} if wanted else {}
    if unknown := set(wanted) - set(groups):
        sys.exit(f"{name} has no group {min(unknown)}. It has: {', '.join(groups)}")
    return [groups[each] for each in dict.fromkeys(wanted)], False


def judge(
    comparer: Comparer, jobs: int, name: str, suite: Suite, groups: Sequence[Group], whole: bool
) -> Verdict:
    def compare(group: Group) -> Comparison:
        found = comparer.compare(name, suite, group)
        expected, failed = len(found.expected()), len(found.failed())
        line = f"{name}:{group.name} {expected - failed}/{expected} in {found.seconds:.0f} s\n"
        print(line, end="", flush=True)
        return found

    with ThreadPoolExecutor(jobs) as pool:
        return Verdict(name, suite, list(pool.map(compare, groups)), whole)


@contextmanager
def both_sides(
    image: str, options: argparse.Namespace, known: Container[Case]
) -> Iterator[Comparer]:
    archive = container.image_tar(image)
    with ExitStack() as cleanup:
        linux = LinuxSide(archive, cleanup, options.unpacked, options.refresh)
        if options.image:
            home = Path(os.environ["BULKHEAD_HOME"]).resolve()
            bulkhead = BulkheadSide(archive, home, options.image)
        else:
            bulkhead = cleanup.enter_context(in_own_store(archive))
        yield Comparer(linux, bulkhead, known, options.resume)


def main() -> None:
    suites = find_suites()
    options = parse_options(suites)
    known = failures.current().reasons
    plan = {name: choose(name, suite, options.chosen) for name, suite in suites.items()}
    plan = {name: (groups, whole) for name, (groups, whole) in plan.items() if groups or whole}

    verdicts = []
    for name in list(plan):
        if sides := suites[name].sides:
            comparer = Comparer(*sides, known, options.resume)
            verdicts.append(judge(comparer, options.jobs, name, suites[name], *plan.pop(name)))
    for image in dict.fromkeys(suites[name].image for name in plan):
        with both_sides(image, options, known) as comparer:
            verdicts += [
                judge(comparer, options.jobs, name, suites[name], groups, whole)
                for name, (groups, whole) in plan.items()
                if suites[name].image == image
            ]

    problems = [problem for verdict in verdicts for problem in verdict.problems(known)]
    problems += [f"{case}: no such suite" for case in known if case.suite not in suites]
    explanations = [line for verdict in verdicts for line in verdict.explanations(known)]
    report = "\n".join([*explanations, *problems, *(verdict.summary() for verdict in verdicts)])
    (OUTPUT / "report.txt").write_text(report + "\n")
    print(f"\n{report}\nThe outcomes and logs are in {OUTPUT}")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
