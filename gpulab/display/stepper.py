"""The stepper: a still picture, with the data and the script that replace it wherever scripts may run.

All three are in the output itself, so it needs no kernel, extension or network. `stepper.js` is built from
`frontend/src/stepper.ts`.
"""

import base64
import functools
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

from gpulab.display.markup import div, element
from gpulab.display.report import Note, Part
from gpulab.display.stepping import CURRENT, CURRENT_AT_FAULT, STATES
from gpulab.display.theme import LOOKS, RED
from gpulab.display.value_grid import MARKS

_TAG = "gpulab-stepper"
_STILL = "To step through this trace, open it in Jupyter, and trust the notebook or run the cell."
_IN_TEXT = "trace[i] shows any step. In a notebook, a trace shows as a stepper."


class PackedTrace(NamedTuple):
    data: Mapping[str, Any]
    """`frontend/src/stepper-recording.ts` describes it."""
    left_out: str
    """A sentence, if not everything fitted."""


def deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def deflated_json(value: object) -> str:
    return deflated(json.dumps(value, separators=(",", ":")).encode())


@functools.cache
def _script() -> tuple[str, str]:
    """The name of the element that it defines, and its text. One page can hold the steppers of several releases."""
    text = resources.files("gpulab.display").joinpath("stepper.js").read_text("utf-8")
    tag = f"{_TAG}-{zlib.crc32(text.encode()):x}"
    return tag, text.replace(_TAG, tag)


@dataclass(frozen=True)
class Stepper:
    still: Sequence[Part]
    pack: Callable[[], PackedTrace]
    """It is called only for HTML."""

    def text(self) -> str:
        return "\n".join([*(part.text() for part in self.still), _IN_TEXT])

    def html(self) -> str:
        (tag, script), (data, left_out) = _script(), self.pack()
        theme = {
            "looks": LOOKS,
            "states": {look.character: {"colour": look.colour, "meaning": look.meaning} for look in STATES.values()},
            "marks": {mark: look._asdict() for mark, look in MARKS.items()},
            "colours": {"current": CURRENT, "currentAtFault": CURRENT_AT_FAULT, "fault": RED},
        }
        return "".join(
            [
                Note(left_out, warning=True).html() if left_out else "",
                div("", [part.html() for part in (*self.still, Note(_STILL))], {"data-still": ""}),
                element(tag, "", has={"data-theme": deflated_json(theme), "data-trace": deflated_json(data)}),
                element("script", "", script),
            ]
        )
