calls = 0


def handler(event, context):
    global calls
    calls += 1
    return {"greeting": f"Hello, {event.get('name', 'world')}", "calls": calls}
