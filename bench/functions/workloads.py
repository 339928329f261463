"""What is called, and in which ways. The subjects are those of the SeBS suite."""

from collections.abc import Mapping
from dataclasses import dataclass

# In the image.
INPUTS = "/inputs"
CODE = "/var/task"

BURST = 16
WAYS = {"bulkhead": ["template", "cold"], "linux": ["crun", "runc"]}


@dataclass(frozen=True)
class Workload:
    name: str
    handler: str
    event: Mapping[str, object]

    @property
    def row(self) -> str:
        return f"fn_{self.name}"


GRAPH = {"vertices": 1000, "seed": 1}
EMPTY = Workload("empty", "empty.handler", {"name": "Ada"})
WORKLOADS = [
    EMPTY,
    Workload("html", "templating.handler", {"rows": 200}),
    Workload("zip", "zipping.handler", {"folder": f"{INPUTS}/texts"}),
    Workload("pagerank", "graphs.pagerank", GRAPH),
    Workload("spanning_tree", "graphs.spanning_tree", GRAPH),
    Workload("breadth_first", "graphs.breadth_first", GRAPH),
    Workload("thumbnail", "thumbnail.handler", {"picture": f"{INPUTS}/picture.jpg"}),
    Workload(
        "video", "video.handler", {"clip": f"{INPUTS}/clip.y4m", "mark": f"{INPUTS}/mark.png"}
    ),
]

# The empty function's life in the node is held against a warm Python's fork, call and exit.
FORK = "fork"
FORK_ROW = "fn_vs_fork"
MEMORY_ROW = "fn_idle_clone"
ROWS = [*(workload.row for workload in WORKLOADS), FORK_ROW, MEMORY_ROW]
