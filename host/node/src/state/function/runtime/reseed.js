// Gives each clone of a Node.js process random numbers of its own. bootstrap.js uses it.

/** Call it before the function's code is loaded, and what it returns when a clone wakes. */
function prepareReseeding() {
  const crypto = require("crypto");
  const reseedOpenSsl = prepareOpenSsl();
  const state = replaceMathRandom();
  crypto.randomFillSync(state);
  const expireCaches = guardCaches(crypto);
  return () => {
    reseedOpenSsl();
    crypto.randomFillSync(state);
    expireCaches();
  };
}

/** V8's own generator cannot be seeded again. This one is SFC32, and its state is returned. */
function replaceMathRandom() {
  const state = new Uint32Array(4);
  const next = () => {
    const result = (state[0] + state[1] + state[3]++) >>> 0;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + result;
    return result;
  };
  Math.random = function random() {
    return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  };
  return state;
}

/** `randomUUID` and `randomInt` draw their bytes ahead of time. */
function guardCaches(crypto) {
  const { randomUUID, randomInt, webcrypto } = crypto;
  const uncached = (options) => randomUUID({ ...options, disableEntropyCache: true });
  crypto.randomUUID = uncached;
  if (webcrypto?.randomUUID) Object.getPrototypeOf(webcrypto).randomUUID = uncached;

  // This cache cannot be turned off, so a clone uses up what it has inherited.
  const CACHED_INTEGERS = 1024;
  let [isFilled, stale] = [false, 0];
  crypto.randomInt = (...parameters) => {
    for (isFilled = true; stale > 0; stale--) randomInt(2);
    return randomInt(...parameters);
  };
  return () => (stale = isFilled ? CACHED_INTEGERS : 0);
}

/**
 * OpenSSL notices a fork by the process's ID, which clones share. Node.js has no way to ask for a
 * new seed, and OpenSSL no setting for it. But loading a library runs its initialiser.
 */
function prepareOpenSsl() {
  const fs = require("fs");
  const [trial, library] = [0, 1].map(() => {
    const name = "/dev/shm/reseed.node";
    const descriptor = fs.openSync(name, "wx+");
    fs.unlinkSync(name);
    fs.writeSync(descriptor, libraryThatCalls("RAND_poll"));
    return descriptor;
  });
  const load = (descriptor) => {
    try {
      process.dlopen({ exports: {} }, `/proc/self/fd/${descriptor}`);
    } catch (error) {
      // That it is no addon is found out only after its initialiser has run.
      if (!error.message.includes("did not self-register")) {
        throw new Error(`cannot reseed OpenSSL in clones, so deploy with --cold: ${error.message}`);
      }
    }
    fs.closeSync(descriptor);
  };
  load(trial);
  return () => load(library);
}

/** An x86-64 ELF library without code, whose one initialiser is a function of the process. */
function libraryThatCalls(name) {
  const [DYNAMIC, HASH, SYMBOLS, RELOCATION, INITIALISER, STRINGS, END] = [
    232, 408, 432, 480, 504, 512, 576,
  ];
  const file = Buffer.alloc(END);
  const put = (start, width, ...values) =>
    values.forEach((value, at) => file.writeUIntLE(value, start + at * width, Math.min(width, 4)));

  file.write("\x7fELF\x02\x01\x01", "latin1");
  put(16, 2, 3 /* ET_DYN */, 62 /* EM_X86_64 */, 1 /* EV_CURRENT */);
  put(32, 8, 64 /* e_phoff */);
  put(52, 2, 64 /* e_ehsize */, 56 /* e_phentsize */, 3 /* e_phnum */);
  const segments = [
    [1 /* PT_LOAD */, 0, END, 4096],
    [2 /* PT_DYNAMIC */, DYNAMIC, HASH - DYNAMIC, 8],
    [0x6474e551 /* PT_GNU_STACK */, 0, 0, 16],
  ];
  segments.forEach(([type, start, size, alignment], index) => {
    put(64 + 56 * index, 4, type, 6 /* PF_R | PF_W */);
    put(72 + 56 * index, 8, start, start, start, size, size, alignment);
  });
  const dynamic = [
    [4 /* DT_HASH */, HASH],
    [5 /* DT_STRTAB */, STRINGS],
    [10 /* DT_STRSZ */, END - STRINGS],
    [6 /* DT_SYMTAB */, SYMBOLS],
    [11 /* DT_SYMENT */, 24],
    [7 /* DT_RELA */, RELOCATION],
    [8 /* DT_RELASZ */, 24],
    [9 /* DT_RELAENT */, 24],
    [25 /* DT_INIT_ARRAY */, INITIALISER],
    [27 /* DT_INIT_ARRAYSZ */, 8],
  ];
  put(DYNAMIC, 8, ...dynamic.flat());
  put(HASH, 4, 1 /* empty bucket */, 2 /* symbols */);
  put(SYMBOLS + 24, 4, 1 /* st_name */, 0x12 /* STB_GLOBAL, STT_FUNC */);
  put(RELOCATION, 4, INITIALISER, 0, 1 /* R_X86_64_64 */, 1 /* symbol */);
  file.write(name, STRINGS + 1);
  return file;
}
