"""The Lambda runtime for an image that has only Python. It is run with `python3 -c`.

The process is frozen while it first waits for a call, and each call runs in a clone. So all that
can be done before then is, and since a cold start pays for each import, there are hardly any.
"""

import sys

# The function's files must not stand in for these modules.
sys.path[:] = filter(None, sys.path)

import _json  # noqa: E402
import _socket  # noqa: E402
import gc  # noqa: E402
import os  # noqa: E402
import time  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Handler = Callable[[Any, "Context"], Any]

NEXT = b"GET /2018-06-01/runtime/invocation/next HTTP/1.1\r\nHost: lambda\r\n\r\n"
POST = b"POST /2018-06-01/runtime/%b HTTP/1.1\r\nHost: lambda\r\nContent-Length: %d\r\n\r\n%b"
REQUEST_ID = b"\nlambda-runtime-aws-request-id:"


class Failure(Exception):
    """Has one of Lambda's error types, and a message."""


class Identity:
    cognito_identity_id = cognito_identity_pool_id = None


class Context:
    function_name = os.environ["AWS_LAMBDA_FUNCTION_NAME"]
    function_version = os.environ["AWS_LAMBDA_FUNCTION_VERSION"]
    memory_limit_in_mb = os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"]
    log_group_name = os.environ["AWS_LAMBDA_LOG_GROUP_NAME"]
    log_stream_name = os.environ["AWS_LAMBDA_LOG_STREAM_NAME"]
    identity = Identity()
    client_context = tenant_id = None

    def __init__(self, head: bytes, request_id: str) -> None:
        self._head = head
        self.aws_request_id = request_id

    @property
    def invoked_function_arn(self) -> str:
        return header(self._head, b"\nlambda-runtime-invoked-function-arn:").decode()

    def get_remaining_time_in_millis(self) -> int:
        deadline = int(header(self._head, b"\nlambda-runtime-deadline-ms:"))
        return max(deadline - int(time.time() * 1000), 0)

    def log(self, message: object) -> None:
        sys.stdout.write(str(message))


class JsonSettings:
    """What `json` gives its C scanner. Importing `json` itself would bring in `re`."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def plain(value: "Any") -> object:
    if "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal):
        return float(value)
    if isinstance(value, bytes):
        return value.decode()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


native: "Any" = _json
scan = native.make_scanner(JsonSettings)
encoder = native.make_encoder(
    None, plain, native.encode_basestring_ascii, None, ": ", ", ", False, False, True
)


def decode(payload: bytes) -> object:
    try:
        text = payload.decode().strip() or "{}"
        event, end = scan(text, 0)
        if end == len(text):
            return event
    except Exception:
        pass
    import json

    try:
        return json.loads(payload)
    except Exception as error:
        raise Failure("Runtime.UnmarshalError", f"Unable to unmarshal input: {error}") from None


def encode(value: object) -> bytes:
    try:
        return value if isinstance(value, bytes) else "".join(encoder(value, 0)).encode()
    except Exception as error:
        raise Failure("Runtime.MarshalError", f"Unable to marshal response: {error}") from None


def describe(error: Exception, request_id: str) -> bytes:
    """Logs an error, and puts it in Lambda's shape."""
    import traceback

    kind, message, trace = type(error).__name__, str(error), error.__traceback__
    if isinstance(error, Failure):
        (kind, message), trace = error.args, (error.__cause__ or error).__traceback__
    frames = traceback.extract_tb(trace)
    stack = traceback.format_list([frame for frame in frames if frame.filename[:1] != "<"])
    os.write(2, f"[ERROR] {kind}: {message}\n{''.join(stack)}".encode(errors="replace"))
    return encode(
        {"errorMessage": message, "errorType": kind, "requestId": request_id, "stackTrace": stack}
    )


def header(head: bytes, name: bytes) -> bytes:
    start = head.lower().index(name) + len(name)
    return head[start:].partition(b"\r")[0].strip()


def exchange(connection: _socket.socket, request: bytes) -> "tuple[bytes, bytes]":
    connection.sendall(request)
    received = b""
    while b"\r\n\r\n" not in received:
        received += receive(connection, 4096)
    head, _, body = received.partition(b"\r\n\r\n")
    size = int(header(head, b"\ncontent-length:"))
    while len(body) < size:
        body += receive(connection, size - len(body), _socket.MSG_WAITALL)
    return head, body


def receive(connection: _socket.socket, size: int, flags: int = 0) -> bytes:
    return connection.recv(size, flags) or sys.exit("the Runtime API has hung up")


def answer(handler: "Handler", head: bytes, payload: bytes) -> bytes:
    request_id = header(head, REQUEST_ID)
    name = request_id.decode()
    try:
        outcome, body = b"response", encode(handler(decode(payload), Context(head, name)))
    except Exception as error:
        flush()
        outcome, body = b"error", describe(error, name)
    flush()
    return POST % (b"invocation/%b/%b" % (request_id, outcome), len(body), body)


def flush() -> None:
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except Exception:  # The handler has closed or replaced it.
            continue


def load(name: str) -> "Handler":
    path, _, attribute = name.replace("/", ".").rpartition(".")
    try:
        __import__(path)
    except ImportError as error:
        message = f"Unable to import module '{path}': {error}"
        raise Failure("Runtime.ImportModuleError", message) from error
    except SyntaxError as error:
        message = f"Syntax error in module '{path}': {error}"
        raise Failure("Runtime.UserCodeSyntaxError", message) from error
    handler: Any = getattr(sys.modules[path], attribute, None)
    if not callable(handler):
        message = f"Handler '{attribute}' missing on module '{path}'"
        raise Failure("Runtime.HandlerNotFound", message)
    return handler if takes_context(handler) else lambda event, _: handler(event)


def takes_context(handler: "Any") -> bool:
    has_varargs = 4
    if type(handler) is type(load) and not handler.__code__.co_flags & has_varargs:
        return bool(handler.__code__.co_argcount > 1)
    import inspect

    try:
        inspect.signature(handler).bind(None, None)
    except (TypeError, ValueError):
        return False
    return True


def reseeders() -> "list[Callable[[], object]]":
    """For the generators that are seeded already. One that a call imports seeds itself."""
    modules = sys.modules
    found = [getattr(modules.get(name), "seed", None) for name in ("random", "numpy.random")]
    if "_ssl" in modules:
        found.append(lambda: modules["_ssl"].RAND_add(os.urandom(32), 32))
    if "tempfile" in modules:
        vars(modules["tempfile"])["_name_sequence"] = None
    return [reseed for reseed in found if reseed]


def main() -> None:
    host, _, port = os.environ["AWS_LAMBDA_RUNTIME_API"].encode().rpartition(b":")
    connection = _socket.socket()
    connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    connection.connect((host, int(port)))
    # What a call printed before it hung or was killed must reach the log.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.path.insert(0, os.environ["LAMBDA_TASK_ROOT"])
    try:
        handler = load(os.environ["_HANDLER"])
    except Exception as error:
        flush()
        body = describe(error, "")
        exchange(connection, POST % (b"init/error", len(body), body))
        sys.exit(1)
    if "logging" in sys.modules:
        # As on Lambda, the root logger has a handler, so setting its level is enough.
        sys.modules["logging"].basicConfig(format="[%(levelname)s] %(message)s")

    is_cloned = os.environ["AWS_LAMBDA_INITIALIZATION_TYPE"] == "snap-start"
    stale = reseeders() if is_cloned else []
    # A rehearsal fills the interpreter's caches, and empties the buffers of the output.
    answer(lambda event, _: event, REQUEST_ID + b" 0", b'{"a": [1, "b"]}')
    # A collection would write to each object that it visits, and so copy its page.
    gc.freeze()
    head, payload = exchange(connection, NEXT)
    for reseed in stale:
        reseed()
    while True:
        exchange(connection, answer(handler, head, payload))
        head, payload = exchange(connection, NEXT)


main()
