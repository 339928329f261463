// Handlers for the tests of functions.

const crypto = require("crypto");
const fs = require("fs");

const { random } = Math;
const { randomUUID, randomInt } = crypto;
let calls = 0;

async function draw() {
  return [
    random(),
    randomUUID(),
    crypto.webcrypto.randomUUID(),
    randomInt(2 ** 47),
    crypto.randomBytes(16).toString("hex"),
    crypto.webcrypto.getRandomValues(new Uint32Array(4)).join(),
    // These two come from OpenSSL's other generators: the private one, and another thread's.
    crypto.createECDH("prime256v1").generateKeys("hex"),
    await new Promise((done) => crypto.randomBytes(16, (_, bytes) => done(bytes.toString("hex")))),
  ];
}

const warmed = draw();

exports.routes = {
  async traces() {
    await warmed;
    fs.appendFileSync("/tmp/trace", "x");
    return { counts: [++calls, fs.statSync("/tmp/trace").size], random: await draw() };
  },
  /** Evaluates the event, if there is one. */
  obey: (event, context, callback) => (event ? eval(event) : exports.routes.traces()),
};
