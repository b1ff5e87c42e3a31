"""HTML elements in the theme's looks."""

import base64
import functools
import html
from collections.abc import Iterable, Mapping

from gpulab.display.theme import LOOKS


def escape(text: str) -> str:
    """MathJax would typeset what lies between two dollar signs, and PTX labels start with one."""
    return html.escape(text).replace("$", "<span>$</span>")


@functools.cache
def _style_of(looks: str) -> str:
    return ";".join(LOOKS[look] for look in looks.split())


def element(
    name: str, looks: str, content: str | Iterable[str] = "", has: Mapping[str, object] | None = None, **css: object
) -> str:
    """`content` is HTML, `has` are attributes, and `css` are properties. Those that are None are left out."""
    style = _style_of(looks) + "".join(f";{key.replace('_', '-')}:{v}" for key, v in css.items() if v is not None)
    attributes = "".join(f' {key}="{html.escape(str(v))}"' for key, v in (has or {}).items() if v is not None)
    opening = f'<{name} style="{style.lstrip(";")}"{attributes}>' if style else f"<{name}{attributes}>"
    inside = content if isinstance(content, str) else "".join(content)
    return opening if name == "img" else f"{opening}{inside}</{name}>"


div, span, table, td, th = (functools.partial(element, name) for name in ("div", "span", "table", "td", "th"))
tr = functools.partial(element, "tr", "row")


def bold(text: str) -> str:
    return f"<b>{escape(text)}</b>"


def muted(text: str) -> str:
    return span("muted", escape(text))


def swatch(colour: str) -> str:
    return span("swatch", background=colour)


def legend(colours: Mapping[str, str]) -> str:
    """Each meaning after its colour."""
    entries = (span("small following nowrap", swatch(colour) + meaning) for meaning, colour in colours.items())
    return "".join(f" {entry}" for entry in entries)


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def page_of(content: str | Iterable[str]) -> str:
    return div("page", content, {"class": "tex2jax_ignore mathjax_ignore"})
