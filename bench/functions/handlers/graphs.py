import random
import zlib

import igraph


def _graph(event: dict[str, int]) -> igraph.Graph:
    # igraph draws from Python's generator.
    random.seed(event["seed"])
    return igraph.Graph.Barabasi(event["vertices"], 10)


def _summary(values: list[int]) -> object:
    return {"size": len(values), "crc": zlib.crc32(repr(values).encode())}


def pagerank(event: dict[str, int], context: object) -> object:
    # The last digits depend on the order in which threads add.
    return [round(rank, 7) for rank in _graph(event).pagerank()[:10]]


def spanning_tree(event: dict[str, int], context: object) -> object:
    graph = _graph(event)
    weights = [random.random() for _ in range(graph.ecount())]
    return _summary(graph.spanning_tree(weights, return_tree=False))


def breadth_first(event: dict[str, int], context: object) -> object:
    order, _, _ = _graph(event).bfs(0)
    return _summary(order)
