"""Each language runs, and nothing passes from one call to the next."""

import json

import pytest

from support.deploying import PATIENT, call, deploy, deploy_files, error_of


def assert_nothing_passes(node, name, count):
    answers = [call(node, name) for _ in range(count)]
    assert {each for answer in answers for each in answer["counts"]} == {1}
    for stream in zip(*(answer["random"] for answer in answers), strict=True):
        assert len(set(stream)) == count, answers


@pytest.mark.parametrize(
    ("handler", "flags"),
    [
        ("snake.traces", []),
        ("snake.traces", ["--cold"]),
        ("nested/script.routes.traces", ["--cold"]),
    ],
)
def test_no_global_file_or_random_stream_passes_between_calls(functions, handler, flags):
    deploy(functions, "f", handler, *flags)
    assert_nothing_passes(functions, "f", 2)


def test_an_instance_that_is_reused_keeps_its_globals_and_files(functions):
    deploy(functions, "f", "snake.traces", "--reuse")
    assert [set(call(functions, "f")["counts"]) for _ in range(3)] == [{1}, {2}, {3}]


def test_python_has_lambdas_context_variables_and_errors(functions, tmp_path):
    (tmp_path / "env").write_bytes(b"\xef\xbb\xbfONE=file\r\n\r\nTWO=file\r\n")
    flags = ["--env-file", tmp_path / "env", "-e", "TWO=a b=é", "-e", "AWS_REGION=here"]
    deploy(functions, "py", "snake.obey", "-m", "96m", *flags)

    names = ["ONE", "TWO", "AWS_REGION", "_HANDLER", "AWS_LAMBDA_INITIALIZATION_TYPE"]
    values = ["file", "a b=é", "here", "snake.obey", "snap-start"]
    assert call(functions, "py", f"[os.environ[name] for name in {names}]") == values
    facts = "os.getcwd(), context.function_name, context.memory_limit_in_mb, Decimal('1.5')"
    assert call(functions, "py", facts) == ["/var/task", "py", "96", 1.5]
    assert call(functions, "py", "context.invoked_function_arn").endswith(":function:py")
    assert 0 < call(functions, "py", "context.get_remaining_time_in_millis()") <= 60_000
    assert call(functions, "py", repr("é" * 500_000)) == "é" * 500_000

    error = error_of(functions, "py", "Path('/var/task/new').touch()")
    assert (error["errorType"], "Read-only" in error["errorMessage"]) == ("OSError", True)
    assert "/var/task/snake.py" in error["stackTrace"][0]
    assert error_of(functions, "py", "{1}")["errorType"] == "Runtime.MarshalError"
    malformed = functions("fn", "invoke", "py", "{not json")
    assert json.loads(malformed.out)["errorType"] == "Runtime.UnmarshalError"


def test_node_clones_share_nothing_and_answer_in_each_of_lambdas_ways(functions):
    deploy(functions, "js", "nested/script.routes.obey")
    assert_nothing_passes(functions, "js", 3)

    assert call(functions, "js", "Promise.resolve(context.functionName)") == "js"
    assert call(functions, "js", "setTimeout(callback, 1, null, 'late')") == "late"
    assert call(functions, "js", "new Promise(() => {})") is None
    error = error_of(functions, "js", "setTimeout(() => { throw new RangeError('far') })")
    assert (error["errorType"], error["errorMessage"]) == ("RangeError", "far")
    assert error_of(functions, "js", "callback('no')")["errorMessage"] == "no"

    call(functions, "js", "console.log('y'.repeat(300000) + 'z'); context.succeed()")
    assert "y" * 300_000 + "z\n" in functions("fn", "logs", "js").checked()


def test_node_imports_an_es_module(functions):
    deploy(functions, "esm", "modern.handler")
    assert call(functions, "esm", 7) == ["hello", 7, "undefined"]


def test_a_static_go_function_needs_nothing_of_its_image(functions, go_function):
    functions("fn", "deploy", "go", "--image", "busybox", "--code", go_function, *PATIENT).checked()
    assert [call(functions, "go", {})["calls"] for _ in range(3)] == [1, 1, 1]


def test_a_handler_that_cannot_be_imported_is_refused_and_the_deployed_one_stays(functions):
    def attempt(file, source):
        flags = ["--image", "runtimes", "--handler", "app.handler"]
        return deploy_files(functions, "f", {file: source}, *flags)

    attempt("app.py", "\ufeffdef handler(event):\r\n    return 'first'\r\n").checked()
    for file, source, cause in [
        ("app.py", "import absent", "Runtime.ImportModuleError: Unable to import module 'app'"),
        ("app.py", "def (", "Runtime.UserCodeSyntaxError"),
        ("app.py", "", "Runtime.HandlerNotFound"),
        ("app.py", "import os; os._exit(3)", "exit status 3"),
        ("app.js", "require('absent')", "Runtime.ImportModuleError"),
        ("other.py", "", '/var/task has no "app.py"'),
    ]:
        result = attempt(file, source)
        assert (result.code, cause in result.err) == (1, True), result
    assert call(functions, "f") == "first"
    assert len(list((functions.home / "code/contents").iterdir())) == 1
