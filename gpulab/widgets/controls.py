"""Two things that ipywidgets leaves to its user: telling the code's changes from a person's, and freeing a view."""

from collections.abc import Iterator
from typing import Any


class Updating:
    """True inside `with`, where the code sets controls and their observers should keep still."""

    _depth = 0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    def __bool__(self) -> bool:
        return self._depth > 0


def widgets_in(widget: Any) -> Iterator[Any]:
    """Itself first, and with every layout and style."""
    yield widget
    parts = [*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)]
    for part in filter(None, parts):
        yield from widgets_in(part)


def close_all(widget: Any) -> None:
    """Closing a box closes nothing inside it, and ipywidgets keeps every open widget for good."""
    for each in list(widgets_in(widget)):
        each.close()
