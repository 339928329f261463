'use strict';
const assert = require('assert');
const children = require('child_process');
const crypto = require('crypto');
const { once } = require('events');
const fs = require('fs');
const net = require('net');
const { pipeline } = require('stream/promises');
const { promisify } = require('util');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');
const zlib = require('zlib');

const WORKERS = 3;

function countPrimes({ shared, first }) {
  Atomics.wait(shared, 0, 0);
  for (let number = first; number < 100000; number += WORKERS) {
    let divisor = 2;
    while (divisor * divisor <= number && number % divisor) divisor++;
    if (divisor * divisor > number) Atomics.add(shared, 1, 1);
  }
  parentPort.postMessage(first);
}

async function workersShareMemory() {
  const shared = new Int32Array(new SharedArrayBuffer(8));
  const workers = [2, 3, 4].map((first) => new Worker(__filename, { workerData: { shared, first } }));
  await Promise.all(workers.map((worker) => once(worker, 'online')));
  Atomics.store(shared, 0, 1);
  Atomics.notify(shared, 0);
  const answers = await Promise.all(workers.map((worker) => once(worker, 'message')));
  assert.deepStrictEqual([answers.flat(), shared[1]], [[2, 3, 4], 9592]);
}

async function aChildIsHandedAServer() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const child = children.fork(__filename);
  child.send('serve', server);
  await once(child, 'message');
  server.close();
  const [answer] = await once(net.connect(port, '127.0.0.1'), 'data');
  assert.strictEqual(Number(answer), child.pid);
  child.kill();
  assert.deepStrictEqual(await once(child, 'exit'), [null, 'SIGTERM']);
}

function serve(_, server) {
  server.on('connection', (socket) => socket.end(`${process.pid}`));
  process.send('serving');
}

async function thePoolCompressesForAPipeline() {
  const data = crypto.randomBytes(1 << 19);
  await fs.promises.writeFile('data', data);
  await pipeline(fs.createReadStream('data'), zlib.createGzip(), fs.createWriteStream('data.gz'));
  const { stdout } = await promisify(children.exec)('gunzip < data.gz | sha256sum');
  assert.strictEqual(stdout, `${crypto.createHash('sha256').update(data).digest('hex')}  -\n`);
  assert.strictEqual(children.spawnSync('missing').error.code, 'ENOENT');
}

// V8 leaves this bounds check to a guard region and its handler of SIGSEGV.
function webAssemblyTraps() {
  const sections = {
    header: '0061736d01000000',
    types: '01060160017f017f',
    functions: '03020100',
    memory: '0503010001',
    exports: '070801046c6f61640000',
    code: '0a0901070020002802000b',
  };
  const module = new WebAssembly.Module(Buffer.from(Object.values(sections).join(''), 'hex'));
  const { load } = new WebAssembly.Instance(module).exports;
  assert.strictEqual(load(0), 0);
  assert.throws(() => load(1 << 20), WebAssembly.RuntimeError);
}

if (!isMainThread) {
  countPrimes(workerData);
} else if (process.send) {
  process.on('message', serve);
} else {
  webAssemblyTraps();
  Promise.all([workersShareMemory(), aChildIsHandedAServer(), thePoolCompressesForAPipeline()])
    .then(() => console.log('finished'));
}
