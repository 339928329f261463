"""Debian's own programs print what they print on Linux, on any number of CPUs."""

import textwrap

import pytest

pytestmark = pytest.mark.parametrize("cpus", [1, 2, 4], indirect=True)

# Each runs under bash, dash and busybox.
SHELL_SCRIPTS = {
    "pipelines": r"""
        seq 1 20000 | grep 7 | sort -rn | awk 'NR % 500 == 1' | tr '\n' ' ' | cut -c 1-70
        cut -d: -f7 /etc/passwd | sort | uniq -c | sort -k1,1n -k2 | awk '{ print $2, $1 }'
        yes | head -n 2
        head -c 1000000 /dev/zero | gzip | gunzip | sha256sum
    """,
    "files": r"""
        mkdir -p /tmp/work/a/b && cd /tmp/work
        cp -a /usr/share/common-licenses a/licenses
        echo one > a/b/file; echo two >> a/b/file; ln a/b/file hard; ln -s a/b/file soft
        chmod 640 hard; touch -d @1000000000 hard; mv a/b c
        stat -c '%n %a %s %h %Y' c/file; readlink soft; cat soft 2> /dev/null || echo dangling
        tar -cf - a | tar -xf - -C c; diff -r a c/a && find c -type f | sort | xargs md5sum
        rm -r a c; ls
    """,
    "processes": r"""
        trap 'echo caught' USR1; kill -USR1 $$
        (exit 3); echo "subshell $?"
        sh -c 'exit 4' & wait $!; echo "job $?"
        /usr/bin/timeout 0.1 sleep 1000 2> /dev/null || echo timed out
        mkfifo /tmp/fifo; echo through a fifo > /tmp/fifo & cat /tmp/fifo; wait
        echo "$(echo nested $(echo twice))" >&2
        exit 5
    """,
}

PYTHON_SCRIPTS = {
    "json_and_hashlib": """
        import hashlib, json, pathlib
        sources = sorted(pathlib.Path(json.__file__).parent.glob("*.py"))
        digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sources}
        text = json.dumps({"digests": digests, "numbers": [1.5, 10**30, None]}, indent=1)
        print(text, json.loads(text)["numbers"], hashlib.blake2b(bytes(1 << 22)).hexdigest())
    """,
    "threading": """
        import hashlib, queue, threading
        jobs, results = queue.Queue(2), {}
        def work():
            while (job := jobs.get()) is not None:
                results[job] = hashlib.md5(bytes([job]) * 100_000).hexdigest()
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads: thread.start()
        for job in [*range(100), *[None] * 8]: jobs.put(job)
        for thread in threads: thread.join()
        print(sorted(results.items()), threading.Event().wait(0.01))
    """,
    "subprocess": """
        import subprocess as s
        print(s.run(["tr", "a-z", "A-Z"], input=b"abc" * 100_000, capture_output=True).stdout[-9:])
        print(s.run("pwd; echo $A >&2; exit 3", shell=True, cwd="/etc", env={"A": "b"},
                    capture_output=True))
        for command, timeout in ((["missing"], None), (["sleep", "1000"], 0.1)):
            try: s.run(command, timeout=timeout)
            except (OSError, s.TimeoutExpired) as error: print(type(error).__name__)
    """,
    "fork": """
        import os, signal
        data = list(range(100_000))
        for n in range(4):
            reader, writer = os.pipe()
            if (child := os.fork()) == 0:
                del data[n::2]
                os.write(writer, str(sum(data)).encode())
                os.kill(os.getpid(), signal.SIGTERM) if n == 3 else os._exit(n)
            print(os.read(reader, 99), os.waitpid(child, 0)[1], sum(data))
    """,
    "traceback": """
        print("before")
        open("/missing")
    """,
}


@pytest.mark.parametrize("script", SHELL_SCRIPTS)
@pytest.mark.parametrize("shell", ["bash", "dash", "busybox sh"])
def test_a_shell_script_prints_what_it_does_on_linux(debian, linux, shell, script):
    command = [*shell.split(), "-c", SHELL_SCRIPTS[script]]
    expected = linux.run(*command)
    assert expected.out, expected.err
    assert debian.run("debian", *command) == expected


@pytest.mark.parametrize("script", PYTHON_SCRIPTS)
def test_python_prints_what_it_does_on_linux(debian, linux, script):
    command = ["python3", "-c", textwrap.dedent(PYTHON_SCRIPTS[script])]
    expected = linux.run(*command)
    assert expected.out, expected.err
    assert debian.run("debian", *command) == expected


def test_bash_substitutes_processes_as_on_linux(debian, linux):
    command = ["bash", "-c", "diff <(seq 3) <(seq 2 4); wc -c <<< text; echo ${PIPESTATUS[@]}"]
    assert debian.run("debian", *command) == linux.run(*command)


def test_programs_see_every_cpu(debian, cpus):
    assert debian.run("debian", "nproc").checked() == f"{cpus}\n"
