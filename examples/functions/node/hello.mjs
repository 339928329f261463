let calls = 0;

export async function handler(event, context) {
  calls += 1;
  return { greeting: `Hello, ${event.name ?? "world"}`, calls };
}
