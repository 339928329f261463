"""call.py MODULE.FUNCTION: all that a container runs. The event is its input.

As Bulkhead's bootstrap does, it spares itself the import of `json`, and the interpreter's shutdown.
"""

import _json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Settings:
    strict = True
    object_hook = object_pairs_hook = parse_constant = None
    parse_float = float
    parse_int = int


native: "Any" = _json
module, function = sys.argv[1].split(".")
handler = getattr(__import__(module), function)
event, _ = native.make_scanner(Settings)(os.read(0, 4096).decode(), 0)
quote = native.encode_basestring_ascii
encode = native.make_encoder(None, None, quote, None, ":", ",", False, False, True)
os.write(1, "".join(encode(handler(event, None), 0)).encode())
os._exit(0)
