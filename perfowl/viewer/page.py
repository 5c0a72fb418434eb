"""The viewer's page: one document with its style and scripts inside, and a policy that allows nothing else."""

import base64
import hashlib
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import msgspec

from perfowl.protocol.values import Value
from perfowl.viewer.overview import catalogue

# The scripts share one scope, and are joined in this order.
_VIEWER = (
    *(
        "dom",
        "words",
        "preferences",
        "series",
        "parts",
        "recording",
        "gaps",
        "axis",
        "gestures",
        "plot",
        "panel",
    ),
    *("display", "picker", "lanes", "screens", "inspector", "timeline", "figures", "verdicts", "summary"),
    *("launch", "ledger", "viewer"),
)
REPORT_SCRIPTS = (*_VIEWER, "report")
WORKBENCH_SCRIPTS = (*_VIEWER, "client", "recorder", "library", "following", "comparison", "workbench")
_STYLES = ("theme", "sections", "timeline", "workbench")


class Page(Value, frozen=True):
    """Data blocks go between `opening` and `closing`."""

    opening: bytes
    closing: bytes
    policy: str


def _own(name: str) -> str:
    return files("perfowl.viewer").joinpath("static", name).read_text("utf-8")


def _uplot(name: str) -> str:
    """Importing the package that carries uPlot would load IPython."""
    return Path(str(distribution("uplot-python").locate_file(f"uplot/static/{name}"))).read_text("utf-8")


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def json_block(name: str, value: object) -> bytes:
    """With no `<` in it, no text can end the element or open a comment."""
    content = msgspec.json.encode(value).replace(b"<", b"\\u003c")
    return b'<script type="application/json" id="%b">%b</script>\n' % (name.encode(), content)


def bytes_block(name: str, content: bytes) -> bytes:
    return b'<script type="text/plain" id="%b">%b</script>\n' % (name.encode(), base64.b64encode(content))


def build_page(scripts: tuple[str, ...], *, connects: bool) -> Page:
    style = "\n".join([_uplot("uPlot.min.css"), *(_own(f"{name}.css") for name in _STYLES)])
    own = "\n".join(_own(f"{name}.js") for name in scripts)
    script = f'{_uplot("uPlot.iife.js")}\n;(() => {{\n"use strict";\n{own}\n}})();'
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; img-src data: blob:; "
        f"base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if connects else "")
    opening = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<title>Perfowl</title>\n<link rel="icon" href="data:,">\n<style>{style}</style>\n</head>\n<body>\n'
        "<noscript>This page needs JavaScript to draw its charts.</noscript>\n"
    )
    closing = f"<script>{script}</script>\n</body>\n</html>\n"
    return Page(opening.encode() + json_block("catalogue", catalogue()), closing.encode(), policy)
