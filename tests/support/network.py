"""What the tests of networks share."""

from support.commands import Argument
from support.namespace import Namespace
from support.node import Bulkhead

# Machines of "the world". All are addresses of the private host, from the ranges for examples.
ONE, TWO, SIX = "192.0.2.1", "192.0.2.2", "2001:db8::1"
NAMES = {"one.test": ONE, "two.test": TWO, "six.test": SIX, "a.b.one.test": ONE}
NAMES |= {"loopback.test": "127.0.0.1", "gateway.test": "10.87.0.1"}

HOST = "host.bulkhead.internal"

# Serves /etc, so that /hostname tells who answered.
WEB_SERVER = "busybox httpd -p 80 -h /etc && echo ready && exec sleep 1000"

CURL_OUTCOMES = {"0": "reached", "6": "unknown", "7": "refused"}


def web_server(node: Bulkhead, name: str, *flags: Argument) -> str:
    """Returns its IPv4 address, once it listens."""
    node.detach(WEB_SERVER, "--name", name, "--hostname", f"{name}-host", *flags)
    node.await_log(name, "ready")
    return address_of(node, name)


def address_of(node: Bulkhead, name: str) -> str:
    return str(node.inspect(name)["NetworkSettings"]["IPAddress"])


def who_answers(host: Namespace, place: str) -> str:
    """Asks a `web_server` from the host."""
    url = f"http://{place}/hostname"
    return host.run("curl", "-qsS", "--noproxy", "*", url).checked().strip().removesuffix("-host")


def outcomes(node: Bulkhead, flags: str, places: list[str]) -> dict[str, str]:
    """What becomes of a request to each place, from one compartment."""
    curl = ["curl", "--silent", "--head", "--max-time", "20", "-w", "%{stderr}%{exitcode}\n"]
    codes = node.run(*flags.split(), "servers", *curl, *places).err.splitlines()
    return {place: CURL_OUTCOMES.get(code, code) for place, code in zip(places, codes, strict=True)}
