// The Lambda runtime for an image that has only Node.js. It is run with `node -e`, after reseed.js.
//
// The process is frozen while it first waits for a call, and each call runs in a clone.

const net = require("net");
const path = require("path");
const { env } = process;
const NEXT = "GET /2018-06-01/runtime/invocation/next HTTP/1.1\r\nHost: lambda\r\n\r\n";

/** One request at a time, on one connection. Only a request keeps the event loop alive. */
function connect() {
  const [host, port] = env.AWS_LAMBDA_RUNTIME_API.split(":");
  let deliver;
  const callback = parser((reply) => {
    socket.unref();
    deliver(reply);
  });
  const buffer = Buffer.allocUnsafe(65536);
  const socket = net.connect({ host, port, noDelay: true, onread: { buffer, callback } });
  socket.on("error", () => process.exit(1)).on("close", () => process.exit(1));
  return (request) =>
    new Promise((resolve) => {
      deliver = resolve;
      socket.ref().write(request);
    });
}

function parser(deliver) {
  let head = null;
  let pieces = [];
  let size = 0;
  return (count, buffer) => {
    pieces.push(Buffer.from(buffer.subarray(0, count)));
    size += count;
    if (head === null) {
      const all = Buffer.concat(pieces);
      const end = all.indexOf("\r\n\r\n");
      if (end < 0) return;
      head = all.toString("latin1", 0, end);
      pieces = [all.subarray(end + 4)];
      size = pieces[0].length;
    }
    if (size < Number(header(head, "content-length"))) return;
    const reply = { head, payload: Buffer.concat(pieces).toString() };
    [head, pieces, size] = [null, [], 0];
    deliver(reply);
  };
}

function header(head, name) {
  const start = head.toLowerCase().indexOf(`\n${name}:`);
  return start < 0 ? "" : head.slice(start + name.length + 2).split("\r", 1)[0].trim();
}

function post(where, body) {
  const head = `Host: lambda\r\nContent-Length: ${Buffer.byteLength(body)}`;
  return `POST /2018-06-01/runtime/${where} HTTP/1.1\r\n${head}\r\n\r\n${body}`;
}

function failure(name, message, cause) {
  return Object.assign(new Error(), { name, message, stack: cause?.stack ?? "" });
}

/** Logs an error, and puts it in Lambda's shape. */
function describe(error) {
  const isError = error instanceof Error;
  const text = typeof error === "string" ? error : require("util").inspect(error);
  const errorType = isError ? String(error.name) : typeof error;
  const errorMessage = isError ? String(error.message) : text;
  const stackTrace = isError && error.stack ? String(error.stack).split("\n") : [];
  process.stderr.write([`[ERROR] ${errorType}: ${errorMessage}`, ...stackTrace, ""].join("\n"));
  return JSON.stringify({ errorType, errorMessage, stackTrace });
}

/** Ends the call that is running, or the import of the handler. */
let current = { fail() {}, idle() {} };

function call(handler, head, payload) {
  return new Promise((succeed, fail) => {
    let event;
    try {
      event = JSON.parse(payload.replace(/^\uFEFF/, "").trim() || "{}");
    } catch (error) {
      throw failure("Runtime.UnmarshalError", `Unable to unmarshal input: ${error.message}`);
    }
    const done = (error, result) => (error == null ? succeed(result) : fail(error));
    const context = {
      functionName: env.AWS_LAMBDA_FUNCTION_NAME,
      functionVersion: env.AWS_LAMBDA_FUNCTION_VERSION,
      memoryLimitInMB: env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
      logGroupName: env.AWS_LAMBDA_LOG_GROUP_NAME,
      logStreamName: env.AWS_LAMBDA_LOG_STREAM_NAME,
      awsRequestId: header(head, "lambda-runtime-aws-request-id"),
      invokedFunctionArn: header(head, "lambda-runtime-invoked-function-arn"),
      getRemainingTimeInMillis: () =>
        Math.max(header(head, "lambda-runtime-deadline-ms") - Date.now(), 0),
      callbackWaitsForEmptyEventLoop: true,
      succeed,
      fail,
      done,
    };
    // As on Lambda, a handler that has nothing left to wait for has answered null.
    const state = (current = { fail, idle: () => succeed(null) });
    const result = handler(event, context, (error, value) => {
      if (error != null || !context.callbackWaitsForEmptyEventLoop) done(error, value);
      else state.idle = () => succeed(value);
    });
    if (typeof result?.then === "function") result.then(succeed, fail);
    else if (result !== undefined && handler.length < 3) succeed(result);
  });
}

function encode(result) {
  try {
    return JSON.stringify(result) ?? "null";
  } catch (error) {
    throw failure("Runtime.MarshalError", `Unable to marshal response: ${error.message}`);
  }
}

async function answer(handler, { head, payload }) {
  const where = `invocation/${header(head, "lambda-runtime-aws-request-id")}`;
  try {
    return post(`${where}/response`, encode(await call(handler, head, payload)));
  } catch (error) {
    return post(`${where}/error`, describe(error));
  } finally {
    current = { fail: crash, idle() {} };
  }
}

function crash(error) {
  describe(error);
  process.exit(1);
}

async function importModule(name) {
  const base = path.resolve(env.LAMBDA_TASK_ROOT, name);
  const load = require("module").createRequire(path.join(env.LAMBDA_TASK_ROOT, "bootstrap"));
  const files = [".js", ".mjs", ".cjs", "/index.js"].map((ending) => base + ending);
  const file = files.find(require("fs").existsSync) ?? load.resolve(name);
  try {
    if (!file.endsWith(".mjs")) return load(file);
  } catch (error) {
    if (!["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"].includes(error?.code)) throw error;
  }
  return import(require("url").pathToFileURL(file));
}

async function loadHandler(text) {
  const [file, ...names] = path.basename(text).split(".");
  const name = path.join(path.dirname(text), file);
  const exported = await importModule(name).catch((error) => {
    const as = (kind) => failure(kind, `${error}`.split("\n")[0], error);
    if (error instanceof SyntaxError) throw as("Runtime.UserCodeSyntaxError");
    throw /MODULE_NOT_FOUND/.test(error?.code) ? as("Runtime.ImportModuleError") : error;
  });
  const find = (root) => names.reduce((owner, key) => owner?.[key], root);
  const handler = find(exported) ?? find(exported?.default);
  if (typeof handler === "function") return handler;
  throw failure("Runtime.HandlerNotFound", `${text} is not exported, or is not a function`);
}

async function main() {
  // `node -e` makes these global, which misleads modules that ask what kind they are.
  for (const name of ["require", "module", "exports", "__filename", "__dirname"]) {
    delete globalThis[name];
  }
  process.execArgv = [];
  // Output must have left before the answer does, since the clone ends with that.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  process.on("uncaughtException", (error) => current.fail(error));
  process.on("unhandledRejection", (reason) =>
    current.fail(failure("Runtime.UnhandledPromiseRejection", `${reason}`, reason)),
  );
  // The work that follows must be on the event loop, or the process would exit.
  process.on("beforeExit", () => setImmediate(current.idle));

  const isCloned = env.AWS_LAMBDA_INITIALIZATION_TYPE === "snap-start";
  let handler, reseed;
  try {
    reseed = isCloned ? prepareReseeding() : () => {};
    handler = await new Promise((succeed, fail) => {
      current = { fail, idle: () => fail(new Error("the module's top level waits for ever")) };
      loadHandler(env._HANDLER).then(succeed, fail);
    });
  } catch (error) {
    await connect()(post("init/error", describe(error)));
    process.exit(1);
  }
  // A rehearsal has V8 compile these functions once, and not in each clone.
  const sample = Buffer.from("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
  const rehearsal = await new Promise((resolve) => parser(resolve)(sample.length, sample));
  await answer(async (event) => event, rehearsal);

  const exchange = connect();
  let invocation = await exchange(NEXT);
  reseed();
  for (;;) {
    await exchange(await answer(handler, invocation));
    invocation = await exchange(NEXT);
  }
}

main().catch(crash);
