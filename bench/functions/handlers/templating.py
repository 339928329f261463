import zlib

import jinja2

PAGE = """<!doctype html>
<title>Orders of {{ customer }}</title>
<table>
{% for order in orders %}
  <tr class="{{ loop.cycle('odd', 'even') }}">
    <td>{{ loop.index }}<td>{{ order.item | title }}<td>{{ '%.2f' | format(order.cents / 100) }}
{% endfor %}
</table>
"""


def handler(event: dict[str, int], context: object) -> object:
    orders = [{"item": f"bolt <M{n}>", "cents": n * 7919 % 10000} for n in range(event["rows"])]
    page = jinja2.Template(PAGE, autoescape=True).render(customer="Ada & Co", orders=orders)
    return {"size": len(page), "crc": zlib.crc32(page.encode())}
