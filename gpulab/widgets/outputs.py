"""The dashboard's two outputs in a notebook: the widget, and its last picture as plain HTML.

JupyterLab saves only a widget's id, and once the kernel is gone it shows an error in its place, and not the output's
HTML. So the picture is an output of its own. Its style sheet hides it while the widget is there, and hides the widget's
output when it is not. A notebook that is not trusted loses the sheet, but it shows no widgets and so no error.
"""

import uuid
from importlib import resources
from typing import Any

from gpulab.display.markup import div, element
from gpulab.display.panels import page
from gpulab.display.report import Folded, Report

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_STYLE, _SCRIPT = (
    resources.files(__package__).joinpath(f"outputs.{kind}").read_text("utf-8") for kind in ("css", "js")
)


class Outputs:
    def __init__(self, publisher: Any, widget: Any) -> None:
        """`publisher` is the shell's, kept because `%%capture` swaps that and would collect the pictures."""
        self._publisher, self._widget = publisher, widget
        self._id = f"gpulab-{uuid.uuid4().hex}"
        widget.add_class("gpulab-dashboard").add_class(self._id)

    def show(self, opening: Report, text: str, picture: Report) -> None:
        """`opening` and `text` are for viewers that know no widgets."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
        folded = [Folded(f"When this cell ran: {opening.title}, {opening.subtitle}", opening.parts)]
        self._publish("widget", {_WIDGET_VIEW: view, "text/html": page(folded), "text/plain": text}, update=False)
        self._publish("picture", self._behind_widget(picture), update=False)

    def keep(self, picture: Report) -> None:
        self._publish("picture", self._behind_widget(picture), update=True)

    def replace_widget(self, picture: Report) -> None:
        self._publish("widget", {"text/html": picture._repr_html_(), "text/plain": repr(picture)}, update=True)
        self._publish("picture", {"text/plain": ""}, update=True)

    def _behind_widget(self, picture: Report) -> dict[str, str]:
        style = element("style", "", _STYLE.replace("THIS-DASHBOARD", self._id))
        shown = div("", picture._repr_html_(), {"class": f"gpulab-last-picture {self._id}"})
        return {"text/html": style + shown + element("script", "", _SCRIPT), "text/plain": ""}

    def _publish(self, name: str, data: dict[str, Any], update: bool) -> None:
        self._publisher.publish(data, metadata={}, transient={"display_id": f"{self._id}-{name}"}, update=update)
