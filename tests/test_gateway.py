"""`fn serve`, as boto3, curl and Prometheus use it."""

import base64
import hashlib
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from support import TIMEOUT, commands
from support.commands import wait_until
from support.gateway import KEY_ID, SECRET, serving, zipped

ROLE = "arn:aws:iam::000000000000:role/any"
RUNTIME = ("--runtime", "python3.11=runtimes")
TOKEN = "a-token-of-the-tests"

# It returns what `event["do"]` evaluates to, or else the event.
APP = """
import os, time

def handler(event, context):
    return eval(event["do"]) if "do" in event else event

def web(event, context):
    return eval(event["headers"]["do"]) if "do" in event["headers"] else event
"""


@pytest.fixture
def gateway(functions):
    with serving(functions, *RUNTIME) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    return gateway.client()


@pytest.fixture
def code(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return tmp_path


def create(client, name="f", **settings):
    usual = {
        "Runtime": "python3.11",
        "Handler": "app.handler",
        "Code": {"ZipFile": zipped({"app.py": APP})},
        "Timeout": 60,
    }
    return client.create_function(FunctionName=name, Role=ROLE, **usual | settings)


def call(client, event, name="f"):
    answer = client.invoke(FunctionName=name, Payload=json.dumps(event))
    payload = json.load(answer["Payload"])
    assert "FunctionError" not in answer, payload
    return payload


def refused(client, exception, cause):
    return pytest.raises(getattr(client.exceptions, exception), match=cause)


def stored(bulkhead, name):
    return json.loads((bulkhead.home / "state/functions" / name / "function.json").read_text())


def test_boto3_creates_invokes_updates_and_deletes_a_function(client):
    variables = {"Variables": {"WORD": "één"}}
    created = create(client, Description="first", Environment=variables, Tags={"team": "a"})
    client.get_waiter("function_active_v2").wait(FunctionName="f")
    assert call(client, {"do": "os.environ['WORD']"}) == "één"
    found = client.get_function(FunctionName=created["FunctionArn"])
    del created["ResponseMetadata"]
    assert (found["Configuration"], found["Tags"]) == (created, {"team": "a"})
    assert (created["Role"], created["Runtime"]) == (ROLE, "python3.11")
    with refused(client, "ResourceConflictException", "f"):
        create(client)

    second = zipped({"app.py": "import os\ndef handler(event): return [2, os.environ['WORD']]"})
    updated = client.update_function_code(FunctionName="f", ZipFile=second)
    client.get_waiter("function_updated_v2").wait(FunctionName="f")
    assert base64.b64decode(updated["CodeSha256"]) == hashlib.sha256(second).digest()
    assert call(client, {}) == [2, "één"]

    change = {"FunctionName": "f", "MemorySize": 256, "Environment": {"Variables": {"WORD": "b"}}}
    with refused(client, "PreconditionFailedException", "RevisionId"):
        client.update_function_configuration(**change, RevisionId=created["RevisionId"])
    client.update_function_configuration(**change, RevisionId=updated["RevisionId"])
    with refused(client, "InvalidParameterValueException", "broken on purpose"):
        client.update_function_code(
            FunctionName="f", ZipFile=zipped({"app.py": "raise OSError('broken on purpose')"})
        )
    assert call(client, {}) == [2, "b"]
    final = client.get_function_configuration(FunctionName="f")
    assert (final["MemorySize"], final["Description"]) == (256, "first")
    assert final["CodeSha256"] == updated["CodeSha256"]

    client.delete_function(FunctionName="f")
    for operation in [client.invoke, client.get_function, client.delete_function]:
        with refused(client, "ResourceNotFoundException", "no such function"):
            operation(FunctionName="f")


def test_invoke_has_lambdas_names_manners_and_errors(client):
    arn = create(client)["FunctionArn"]
    for name in [arn, f"{arn}:$LATEST", "000000000000:function:f"]:
        assert call(client, [name], name) == [name]
    large = "x" * ((6 << 20) - 2)
    assert call(client, large) == large
    assert client.invoke(FunctionName="f", Qualifier="$LATEST")["Payload"].read() == b"{}"
    assert client.invoke(FunctionName="f", InvocationType="DryRun")["StatusCode"] == 204

    event = json.dumps({"do": "print('said') or context.aws_request_id"})
    answer = client.invoke(FunctionName="f", Payload=event, LogType="Tail")
    assert b"said\n" in base64.b64decode(answer["LogResult"])
    assert json.load(answer["Payload"]) == answer["ResponseMetadata"]["RequestId"]
    assert answer["ExecutedVersion"] == "$LATEST"
    report = answer["ResponseMetadata"]["HTTPHeaders"]["x-bulkhead-report"]
    assert re.fullmatch("start=N; run=N; life=N; cpu=N; peak=N".replace("N", r"[1-9]\d*"), report)

    answer = client.invoke(FunctionName="f", Payload='{"do": "1 / 0"}')
    assert (answer["StatusCode"], answer["FunctionError"]) == (200, "Unhandled")
    assert json.load(answer["Payload"])["errorType"] == "ZeroDivisionError"

    for exception, cause, arguments in [
        ("InvalidRequestContentException", "not JSON", {"Payload": "{"}),
        ("InvalidRequestContentException", "not JSON", {"Payload": b'"\xff"'}),
        ("RequestTooLargeException", "6291456", {"Payload": "1" * (7 << 20)}),
        ("RequestTooLargeException", "1048576", {"Payload": large, "InvocationType": "Event"}),
        ("ResourceNotFoundException", "no versions", {"Qualifier": "1"}),
        ("InvalidParameterValueException", "ClientContext", {"ClientContext": "e30="}),
        ("InvalidParameterValueException", "InvocationType", {"InvocationType": "Later"}),
    ]:
        with refused(client, exception, cause):
            client.invoke(FunctionName="f", **arguments)


def test_the_real_awslambdaric_runs_unchanged(client):
    bootstrap = '#!/bin/sh\nexec python3 -m awslambdaric "$_HANDLER"\n'
    files = {"bootstrap": bootstrap, "app.py": APP}
    created = create(client, Runtime="runtimes", Code={"ZipFile": zipped(files)})
    event = {"do": "type(context).__module__, context.invoked_function_arn"}
    assert call(client, event) == ["awslambdaric.lambda_context", created["FunctionArn"]]
    answer = client.invoke(FunctionName="f", Payload='{"do": "1 / 0"}')
    assert answer["FunctionError"] == "Unhandled"
    assert json.load(answer["Payload"])["errorType"] == "ZeroDivisionError"


def test_an_image_is_a_function_with_the_command_that_it_is_given(client):
    config = {"EntryPoint": ["python3", "-m", "awslambdaric"], "Command": ["operator.is_not"]}
    client.create_function(
        FunctionName="f",
        Role=ROLE,
        PackageType="Image",
        Code={"ImageUri": "runtimes"},
        ImageConfig=config,
        Timeout=60,
    )
    assert call(client, {}) is True
    found = client.get_function(FunctionName="f")
    assert found["Code"]["ImageUri"] == "runtimes"
    assert found["Configuration"]["ImageConfigResponse"]["ImageConfig"] == config
    with refused(client, "InvalidParameterValueException", "only for the PackageType Zip"):
        client.update_function_code(FunctionName="f", ZipFile=zipped({"app.py": APP}))
    with refused(client, "InvalidParameterValueException", "no such image"):
        client.update_function_code(FunctionName="f", ImageUri="missing")


def test_what_is_not_supported_is_refused_by_name(client):
    layer = "arn:aws:lambda:us-east-1:000000000000:layer:a:1"
    for cause, settings in [
        ("--runtime RUNTIME=IMAGE", {"Runtime": "ruby3.3"}),
        ("Layers", {"Layers": [layer]}),
        ("Publish", {"Publish": True}),
        ("VpcConfig", {"VpcConfig": {"SubnetIds": ["a"]}}),
        ("S3", {"Code": {"S3Bucket": "bucket", "S3Key": "key"}}),
        ("zip", {"Code": {"ZipFile": b"text"}}),
        ("900", {"Timeout": 901}),
    ]:
        with refused(client, "InvalidParameterValueException", cause):
            create(client, **settings)
    with pytest.raises(ClientError, match=r"does not support POST .*/versions"):
        client.publish_version(FunctionName="f")
    assert client.list_functions()["Functions"] == []


def test_updates_keep_each_other_and_what_was_granted(functions, code):
    grants = ["--allow", "a.test:443", "--cold", "--concurrency", "5"]
    flags = ["--image", "runtimes", "--code", code, "--handler", "app.handler", *grants]
    functions("fn", "deploy", "granted", *flags).checked()
    before = stored(functions, "granted")
    with (
        serving(functions, *RUNTIME) as plain,
        serving(functions, *RUNTIME, "--network", "nat") as generous,
        ThreadPoolExecutor() as threads,
    ):
        one, other = plain.client(), generous.client()
        name = {"FunctionName": "granted"}
        for update in [
            threads.submit(one.update_function_configuration, **name, Timeout=7),
            threads.submit(other.update_function_configuration, **name, Description="new"),
            threads.submit(other.update_function_code, **name, ZipFile=zipped({"app.py": APP})),
        ]:
            update.result()
        final, after = one.get_function_configuration(**name), stored(functions, "granted")
        assert (final["Timeout"], final["Description"]) == (7, "new")
        assert after["code"] != before["code"]
        assert all(after[key] == before[key] for key in ["network", "mode", "concurrency"])

        create(one, "closed")
        create(other, "open")
        assert stored(functions, "closed")["network"] is None
        assert stored(functions, "open")["network"]["name"] == "nat"
        pages = one.get_paginator("list_functions").paginate(PaginationConfig={"PageSize": 2})
        names = [[each["FunctionName"] for each in page["Functions"]] for page in pages]
        assert names == [["closed", "granted"], ["open"]]


def test_a_function_with_no_concurrency_left_answers_429(gateway, client):
    create(client)
    assert "ReservedConcurrentExecutions" not in client.get_function_concurrency(FunctionName="f")
    client.put_function_concurrency(FunctionName="f", ReservedConcurrentExecutions=0)
    assert client.get_function_concurrency(FunctionName="f")["ReservedConcurrentExecutions"] == 0
    with pytest.raises(client.exceptions.TooManyRequestsException):
        client.invoke(FunctionName="f")
    assert gateway.ask("GET", "/fn/f").status == 429
    assert gateway.metric("throttles_total", "f") == 2
    client.delete_function_concurrency(FunctionName="f")
    assert call(client, [1]) == [1]


def test_an_accepted_event_survives_a_killed_gateway(functions, gateway, client):
    create(client)
    client.put_function_concurrency(FunctionName="f", ReservedConcurrentExecutions=1)
    for number in range(3):
        event = json.dumps({"do": f"time.sleep(0.3) or print('event', {number})"})
        accepted = client.invoke(FunctionName="f", InvocationType="Event", Payload=event)
        assert accepted["StatusCode"] == 202
    gateway.process.kill()

    def logged():
        return sorted(re.findall(r"event (\d)", functions("fn", "logs", "f").checked()))

    wait_until(lambda: logged() == ["0", "1", "2"], "each event has run once")


def test_sigterm_lets_a_call_finish(gateway, client):
    create(client)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(call, client, {"do": "time.sleep(1) or 'finished'"})
        wait_until(lambda: answer.done() or gateway.metric("running", "f"), "the call runs")
        gateway.process.send_signal(signal.SIGTERM)
        assert answer.result() == "finished"
    assert gateway.process.wait(TIMEOUT) == 0


def test_the_gateway_outlives_its_node(bulkhead, runtimes_tar):
    bulkhead("import", runtimes_tar, "python3.11").checked()
    with serving(bulkhead) as gateway:
        client = gateway.client()
        create(client)
        daemon = Path(f"/proc/{bulkhead.status()['pid']}")
        bulkhead("node", "stop").checked()
        wait_until(lambda: not daemon.exists(), "the daemon that it started is reaped")
        assert gateway.metric("calls_total", "f") == 0
        assert call(client, [1]) == [1]


def test_a_url_turns_requests_into_events_and_answers_into_responses(gateway, client):
    create(client, Handler="app.web")
    headers = {"Cookie": "a=1; b=2", "Content-Type": "text/plain", "X-Forwarded-For": "forged"}
    reply = gateway.ask("PUT", "/fn/f/a%20b/c?x=1&x=2&y=%C3%A9+e", "één".encode(), headers)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json")
    event = json.loads(reply.body)
    expected = {
        "version": "2.0",
        "rawPath": "/a%20b/c",
        "rawQueryString": "x=1&x=2&y=%C3%A9+e",
        "queryStringParameters": {"x": "1,2", "y": "é e"},
        "cookies": ["a=1", "b=2"],
        "body": "één",
        "isBase64Encoded": False,
    }
    assert {key: event[key] for key in expected} == expected
    assert event["requestContext"]["http"]["method"] == "PUT"
    assert event["headers"]["x-forwarded-for"] == "127.0.0.1"

    def answered(answer, body=b""):
        return gateway.ask("POST", "/fn/f", body, {"Do": answer})

    reply = answered(
        "dict(statusCode=418, headers={'A': 'b', 'Content-Length': '1'}, cookies=['c=1', 'd=2'],"
        " body=event['body'], isBase64Encoded=event['isBase64Encoded'])",
        bytes(range(256)),
    )
    assert (reply.status, reply.headers["A"], reply.body) == (418, "b", bytes(range(256)))
    assert reply.headers.get_all("Set-Cookie") == ["c=1", "d=2"]
    for answer in ["1 / 0", r"dict(statusCode=200, headers={'A': 'b\r\nInjected: c'})"]:
        reply = answered(answer)
        assert (reply.status, reply.headers["Injected"]) == (502, None)
        assert b"division" not in reply.body
        assert "life=" in reply.headers["X-Bulkhead-Report"]
    assert gateway.ask("GET", "/fn/missing/").status == 404


def test_metrics_count_calls_in_prometheuss_format(gateway, client):
    create(client)
    for action in ["1", "1 / 0", "time.sleep(0.11)"]:
        client.invoke(FunctionName="f", Payload=json.dumps({"do": action}))
    counted = ["calls_total", "errors_total", "running", "duration_seconds_count"]
    assert [gateway.metric(series, "f") for series in counted] == [3, 1, 0, 3]
    assert gateway.metric("duration_seconds_sum", "f") > 0.11

    reply = gateway.ask("GET", "/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    text = reply.body.decode()
    family = r"# HELP (\w+) .+\n# TYPE \1 (counter|gauge|histogram)\n(\1\w*\{.+\} [\d.]+\n)+"
    assert re.fullmatch(f"(?:{family})+", text)
    buckets = {bound: int(count) for bound, count in re.findall(r'le="(.+)"\} (\d+)', text)}
    assert list(buckets.values()) == sorted(buckets.values())
    assert buckets["0.1"] < buckets["+Inf"] == 3


def test_credentials_are_needed_on_every_route(functions, tmp_path):
    file = tmp_path / "credentials"
    keys = f"aws_access_key_id = {KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n"
    file.write_text(f"\ufeff[default]\r\n{keys}\r\nmetrics_token = {TOKEN}\r\n")
    with serving(functions, *RUNTIME, "--credentials", file) as gateway:
        client = gateway.client()
        arn = create(client)["FunctionArn"]
        assert call(client, [1], f"{arn}:$LATEST") == [1]
        assert client.list_functions(MaxItems=1, Marker="a b+/")["Functions"]
        with pytest.raises(ClientError, match="InvalidSignatureException"):
            gateway.client(secret="another").delete_function(FunctionName="f")
        with pytest.raises(ClientError, match="AccessDeniedException"):
            gateway.client(key_id="another").delete_function(FunctionName="f")

        def statuses(headers):
            targets = ["/metrics", "/fn/f", "/2015-03-31/functions", "/unknown"]
            return [gateway.ask("GET", target, headers=headers).status for target in targets]

        assert statuses({}) == statuses({"Authorization": f"Bearer {SECRET}"}) == [403] * 4
        assert statuses({"Authorization": f"Bearer {TOKEN}"}) == [200, 403, 403, 403]

        curl = ["curl", "-qfsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:lambda"]
        request = ["--user", f"{KEY_ID}:{SECRET}", "--data", "a", f"{gateway.url}/fn/f/b?c=d"]
        event = json.loads(commands.run([*curl, *request]).checked())
        assert event["rawPath"] == "/b"
        assert "authorization" not in event["headers"]


def test_an_address_that_is_not_loopback_needs_credentials(offline):
    serve = ["fn", "serve", "--listen", "0.0.0.0:0"]
    refusal = offline(*serve)
    assert (refusal.code, refusal.out) == (1, "")
    assert "needs credentials" in refusal.err
    half = {"BULKHEAD_ACCESS_KEY_ID": KEY_ID}
    assert "go together" in replace(offline, environment=half)(*serve).err
    whole = half | {"BULKHEAD_SECRET_ACCESS_KEY": SECRET}
    with replace(offline, environment=whole).background(*serve) as process:
        assert process.stdout.readline().startswith(b"listening on http://0.0.0.0:")
        process.terminate()


def test_a_web_page_can_neither_deploy_nor_call(bulkhead):
    with serving(bulkhead) as gateway:
        for headers in [
            {"Host": f"rebound.test:{gateway.port}"},
            {"Origin": "https://page.test"},
            {"Sec-Fetch-Site": "cross-site"},
        ]:
            for target in ["/2015-03-31/functions", "/2015-03-31/functions/f/invocations", "/fn/f"]:
                assert gateway.ask("POST", target, b"{}", headers).status == 403
        own_page = {"Origin": gateway.url}
        assert gateway.ask("GET", "/2015-03-31/functions", headers=own_page).status == 403
        assert gateway.ask("GET", "/2015-03-31/functions").status == 200
