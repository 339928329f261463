"""critest, Kubernetes' suite for a container runtime, through containerd. Linux's side is runc."""

from conformance.critest import cases, sides
from conformance.suite import Suite

# The count keeps the share from being met by refusing more.
SUITE = Suite(
    cases.groups,
    cases.read,
    cases.narrow,
    least_share=0.9,
    least_count=60,
    refusals=cases.refusals,
    sides=(sides.WithRunc(), sides.WithBulkhead()),
    needs_root=True,
)
