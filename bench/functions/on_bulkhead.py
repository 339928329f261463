"""A new compartment for each call, timed from the host."""

import itertools
import sys
from collections.abc import Sequence
from functools import partial

from bench.functions.gateway import FAILURES, Gateway, explain
from bench.functions.series import Series
from bench.functions.workloads import WORKLOADS

FLAGS = {"template": [], "cold": ["--cold"]}


def measure(gateway: Gateway, plan: Sequence[Series]) -> list[Series]:
    """Those that failed come back empty."""
    workloads = {workload.name: workload for workload in WORKLOADS}
    for (name, way), group in itertools.groupby(plan, lambda each: (each.workload, each.way)):
        try:
            with gateway.deployed(workloads[name], *FLAGS[way]):
                for series in group:
                    series.take(partial(gateway.call, workloads[name]))
                    print(f"  {series}: {len(series.times)} calls", file=sys.stderr)
        except FAILURES as error:
            print(f"Bulkhead: {name}, {way}: {explain(error)}", file=sys.stderr)
    return list(plan)
