"""Puts a run's tables in their places in a page of prose."""

import re
from collections.abc import Mapping

PLACE = re.compile(r"^(<!-- bench: (.+?) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)


def filled(text: str, sections: Mapping[str, str]) -> str:
    places = {found[2] for found in PLACE.finditer(text)}
    if odd := places ^ sections.keys():
        raise ValueError(f"the page and the benchmark disagree on: {', '.join(sorted(odd))}")
    return PLACE.sub(lambda found: f"{found[1]}\n{sections[found[2]]}\n{found[3]}", text)
