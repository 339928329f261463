// An ES module that awaits at its top level, with a handler that is not async.

const greeting = await new Promise((done) => setTimeout(done, 1, "hello"));

export const handler = (event) => [greeting, event, typeof require];
