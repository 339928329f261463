"""Images and nodes for the tests.

`bulkhead` has an empty home and `busybox` a home with one small image; neither has a node yet.
`debian` is one running node that many tests share, and `node` is the same for tests that leave
compartments behind. `net` is like `node`, but runs on `host`, which no packet can leave.
`functions` is like `node`, with an image of language runtimes, and `storage` with tools for files.
"""

import shutil
import socket
import tarfile
from pathlib import Path

import pytest

from support import (
    CHECKOUT,
    archives,
    commands,
    crashes,
    examples,
    host_linux,
    linux_programs,
    network,
    servers,
    spilling,
    tenants,
)
from support.archives import folder, program, symlink
from support.namespace import private_host
from support.node import Bulkhead, temporary_bulkhead

NODE_MEMORY = "1G"


@pytest.fixture(scope="session")
def plain_debian_tar():
    built = commands.run([CHECKOUT / "scripts/debian-image"], timeout=1800)
    return Path(built.checked().strip())


@pytest.fixture(scope="session")
def debian_tar(plain_debian_tar, tmp_path_factory):
    """Debian, with the programs of tests/linux in /tests and their files in /fixtures."""
    scratch = tmp_path_factory.mktemp("debian")
    path = shutil.copyfile(plain_debian_tar, scratch / "debian.tar")
    with tarfile.open(path, "a") as archive:
        archives.add_files(archive, linux_programs.build(scratch))
        archives.add_files(archive, linux_programs.fixtures())
    return path


@pytest.fixture(scope="session")
def busybox_files(plain_debian_tar):
    with tarfile.open(plain_debian_tar) as archive:
        binary = next(member for member in archive if member.name.endswith("/bin/busybox"))
        data = archive.extractfile(binary).read()
    applets = "cat date echo env false head id ls pwd sh sleep stat true wc yes"
    return {
        "bin": folder(),
        "bin/busybox": program(data),
        **{f"bin/{name}": symlink("busybox") for name in applets.split()},
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\nada:x:1000:100::/home/ada:/bin/sh\n",
        "etc/group": b"root:x:0:\nusers:x:100:\n",
        "tmp": folder(0o1777),
    }


@pytest.fixture(scope="session")
def busybox_tar(busybox_files, tmp_path_factory):
    path = tmp_path_factory.mktemp("busybox") / "busybox.tar"
    path.write_bytes(archives.tar(busybox_files))
    return path


@pytest.fixture(scope="session")
def linux(debian_tar):
    with host_linux.unpacked(debian_tar, debian_tar.with_name("root")) as linux:
        yield linux


@pytest.fixture
def bulkhead():
    with temporary_bulkhead() as bulkhead:
        yield bulkhead


@pytest.fixture
def busybox(bulkhead, busybox_tar):
    bulkhead("import", busybox_tar, "busybox").checked()
    return bulkhead


@pytest.fixture(scope="session")
def shared_home(debian_tar, busybox_tar):
    with temporary_bulkhead() as bulkhead:
        bulkhead("import", debian_tar, "debian").checked()
        bulkhead("import", busybox_tar, "busybox").checked()
        yield bulkhead


@pytest.fixture(scope="session")
def cpus(request):
    """The shared node's CPUs. Parametrize it indirectly for other numbers."""
    return getattr(request, "param", 2)


@pytest.fixture
def debian(shared_home, cpus, request):
    yield from surviving_node(shared_home, cpus, request)


def surviving_node(shared_home, cpus, request):
    status = shared_home.status()
    if status.get("cpus") != cpus:
        shared_home("node", "stop").checked()
        shared_home("node", "start", "--cpus", str(cpus), "--memory", NODE_MEMORY).checked()
        status = shared_home.status()
    yield shared_home
    if request.node.stash.get(FAILED, False):
        # What the failure left behind must not fail the next test too.
        shared_home("node", "stop").checked()
    else:
        assert shared_home.status()["qemu_pid"] == status["qemu_pid"], "the node did not survive"


@pytest.fixture
def node(debian):
    """The shared node, cleared afterwards of what the test made."""
    yield debian
    if compartments := debian("ps", "-aq").checked().split():
        debian("rm", "-f", *compartments).checked()
    if snapshots := debian("snapshots", "-q").checked().split():
        debian("rms", *snapshots).checked()
    if budgets := debian("budget", "ls", "-q").checked().split():
        debian("budget", "rm", *reversed(budgets)).checked()
    if volumes := debian("volume", "ls", "-q").checked().split():
        debian("volume", "rm", *volumes).checked()


@pytest.fixture(scope="session")
def storage_tar():
    built = commands.run([CHECKOUT / "scripts/storage-image"], timeout=1800)
    return Path(built.checked().strip())


@pytest.fixture(scope="session")
def storage_image(shared_home, storage_tar):
    shared_home("import", storage_tar, "storage").checked()


@pytest.fixture
def storage(storage_image, node):
    """The shared node. Its image `storage` has sqlite3, bindfs, squashfuse, make and cc."""
    return node


@pytest.fixture(scope="session")
def spilling_program(tmp_path_factory):
    return spilling.build(tmp_path_factory.mktemp("spilling"))


@pytest.fixture(scope="session")
def spilling_image(shared_home, busybox_files, spilling_program):
    """Adds the image `spilling` to the shared node: busybox, and tests/storage/spilling.c."""
    path = spilling_program.with_suffix(".tar")
    files = busybox_files | {"bin/spilling": program(spilling_program.read_bytes())}
    path.write_bytes(archives.tar(files))
    shared_home("import", path, "spilling").checked()


@pytest.fixture(scope="module")
def crashing(storage_tar, tmp_path_factory):
    with crashes.crashing_node(storage_tar, tmp_path_factory.mktemp("crashes")) as crashing:
        yield crashing


@pytest.fixture
def crashed_node(crashing):
    """Naming it shows that node's log with a failure, after which the next test gets a new node."""
    yield crashing.node
    crashing.node("node", "stop").checked()


@pytest.fixture(scope="session")
def runtimes_tar():
    built = commands.run([CHECKOUT / "scripts/function-image"], timeout=1800)
    return Path(built.checked().strip())


@pytest.fixture(scope="session")
def runtimes_image(shared_home, runtimes_tar):
    shared_home("import", runtimes_tar, "runtimes").checked()


@pytest.fixture
def functions(runtimes_image, node):
    """The shared node, cleared afterwards of functions too.

    Its image `runtimes` has python3, node and awslambdaric.
    """
    yield node
    if names := node("fn", "ls", "-q").checked().split():
        node("fn", "rm", *names).checked()


@pytest.fixture(scope="session")
def go_function(tmp_path_factory):
    """A folder with the Go example's static `bootstrap`."""
    return examples.build_go(tmp_path_factory.mktemp("go-function"))


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    etc = tmp_path_factory.mktemp("etc")
    (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (etc / "hosts").write_text(f"127.0.0.1 localhost\n{network.TWO} in-hosts.test\n")
    with private_host(etc) as host:
        host.ip(*(f"address add {each} dev lo" for each in (network.ONE, network.TWO)))
        host.ip(f"address add {network.SIX} dev lo nodad")
        yield host


@pytest.fixture
def names_asked(host):
    """Runs the host's name server."""
    with servers.name_server(host.bind("127.0.0.1", 53, socket.SOCK_DGRAM), network.NAMES) as asked:
        yield asked


@pytest.fixture(scope="session")
def network_home(host, busybox_tar):
    built = commands.run([CHECKOUT / "scripts/network-image"], timeout=1800)
    with temporary_bulkhead(host.prefix) as bulkhead:
        bulkhead("import", built.checked().strip(), "servers").checked()
        bulkhead("import", busybox_tar, "busybox").checked()
        yield bulkhead


@pytest.fixture
def network_node(network_home, request):
    yield from surviving_node(network_home, 2, request)


@pytest.fixture
def net(network_node, names_asked):
    """A node with the images `servers` and `busybox`, cleared afterwards of what the test made."""
    yield network_node
    if compartments := network_node("ps", "-aq").checked().split():
        network_node("rm", "-f", *compartments).checked()
    if snapshots := network_node("snapshots", "-q").checked().split():
        network_node("rms", *snapshots).checked()
    if networks := network_node("network", "ls", "-q").checked().split()[1:]:
        network_node("network", "rm", *networks).checked()


@pytest.fixture
def offline(host, busybox_tar):
    """Like `busybox`, with no node yet, but on `host`."""
    with temporary_bulkhead(host.prefix) as bulkhead:
        bulkhead("import", busybox_tar, "busybox").checked()
        yield bulkhead


@pytest.fixture(scope="session")
def tenants_tar(tmp_path_factory):
    path = tmp_path_factory.mktemp("tenants") / "tenants.tar"
    path.write_bytes(tenants.image(path.parent))
    return path


@pytest.fixture
def tenants_image(node, tenants_tar):
    """Adds the image `tenants` to the shared node, which must afterwards free every compartment."""
    if "tenants" not in node("images").checked():
        node("import", tenants_tar, "tenants").checked()
    yield
    node.idle_free_memory()


FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Shows the end of the node's log with each failure."""
    report = yield
    if report.failed:
        item.stash[FAILED] = True
        homes = {each.home: each for each in item.funcargs.values() if isinstance(each, Bulkhead)}
        for home, bulkhead in homes.items():
            if home.exists():
                report.sections.append(("node log", bulkhead.logs()[-4000:]))
    return report
