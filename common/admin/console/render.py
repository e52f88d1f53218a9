"""Renders templates as responses. Every value is escaped, and no template marks one as safe."""

import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial

import jinja2
from aiohttp import web

from common import __version__
from common.admin.console.forms import compute_fingerprint
from common.admin.terminal.output import escape_unprintable
from common.invocation import rewrite_commands
from common.platforms import PLATFORMS, get_platform


def render_page(status: int, template_name: str, variables: Mapping[str, object]) -> web.Response:
    text = _environment.get_template(f"{template_name}.html").render(variables, now=time.time())
    return web.Response(status=status, body=text.encode(errors="replace"), content_type="text/html")


def render_error_page(status: int, title: str, text: str, root_path: str = "") -> web.Response:
    """Render `text`, with a link to `root_path`. Pass that secret only for an authenticated request."""
    return render_page(status, "error", {"title": title, "text": text, "root_path": root_path})


def render_closed_page() -> web.Response:
    """Render the last page. It links no stylesheet, because the server is about to stop."""
    return render_page(200, "closed", {})


def compile_templates() -> None:
    """Compile every template in advance, so that the first request for a page is as fast as the next."""
    for name in _environment.list_templates():
        _environment.get_template(name)


def _format_compact_number(number: int) -> str:
    for magnitude, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= magnitude * 0.9995:
            return f"{number / magnitude:.3g}{suffix}"
    return str(number)


def _format_day(iso_timestamp: str) -> str:
    timestamp = datetime.fromisoformat(iso_timestamp)
    return f"{timestamp.day} {timestamp:%b}"


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(platforms=PLATFORMS, get_platform=get_platform, version=__version__)
_environment.filters.update(
    compute_fingerprint=compute_fingerprint,
    escape_unprintable=partial(escape_unprintable, allowed_char="\n"),
    format_compact_number=_format_compact_number,
    format_cost="${:,.2f}".format,
    format_day=_format_day,
    rewrite_commands=rewrite_commands,
    format_number="{:,}".format,
)
