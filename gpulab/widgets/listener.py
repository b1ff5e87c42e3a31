"""Lets a view's controls answer while a cell runs.

A control's message waits in the kernel's queue behind the running cell, unless the front end sends it to a subshell,
and JupyterLab does not by default. ipykernel 7 reads every message on a thread of its own before it queues it, and this
takes those for one view's widgets there. ipykernel 6 reads them on the cells' thread, so nothing can be taken.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any

_CLICK = {"method": "custom", "content": {"event": "click"}}


def can_listen(kernel: Any) -> bool:
    if getattr(kernel, "shell_channel_thread", None) is None:
        return False
    return not version("ipykernel").startswith("7.0.")  # There a widget can send only from a shell's thread.


class Listener:
    """One at a time, since it stands in for the kernel's own reader until it is closed."""

    def __init__(
        self, kernel: Any, widgets: Iterable[Any], hold_cell: Callable[[], AbstractContextManager[bool]]
    ) -> None:
        """`hold_cell` says whether a cell is running, and keeps it from ending meanwhile."""
        self._kernel, self._hold_cell = kernel, hold_cell
        self._widgets = {widget.model_id: widget for widget in widgets}
        self._read_with(self._receive)

    def close(self) -> None:
        self._read_with(self._kernel.shell_channel_thread_main)

    def _read_with(self, reader: Callable[[list[Any]], Any]) -> None:
        """A socket belongs to one thread."""
        self._kernel.shell_channel_thread.io_loop.add_callback(self._kernel.shell_stream.on_recv, reader, copy=False)

    def _receive(self, frames: list[Any]) -> Any:
        if not (message := self._for_a_widget(frames)):
            return self._kernel.shell_channel_thread_main(frames)
        self._publish_status("busy", message)
        try:
            # Not through its comm, whose `post_execute` event would show and close the running cell's figures.
            widget, data = self._widgets[message["content"]["comm_id"]], message["content"]["data"]
            if data == _CLICK:
                widget.click()
            else:
                widget.set_state(data["state"])
        finally:
            self._publish_status("idle", message)  # The front end holds back a control's next change until this.
            with self._hold_cell() as is_running:
                if is_running:  # The server would otherwise take the kernel for idle, and might shut it down.
                    self._publish_status("busy", self._kernel.get_parent("shell"))
        return None

    def _for_a_widget(self, frames: list[Any]) -> dict[str, Any] | None:
        session = self._kernel.session
        try:
            _, parts = session.feed_identities(frames, copy=False)
            peeked = session.deserialize(parts, content=False, copy=False)
            content = session.unpack(peeked["content"]) if peeked["msg_type"] == "comm_msg" else {}
            if content.get("comm_id") not in self._widgets:
                return None
            if content["data"] != _CLICK and content["data"]["method"] != "update":
                return None
            message: dict[str, Any] = session.deserialize(parts, copy=False)
        except Exception:  # An invalid message is the kernel's to report.
            return None
        return message

    def _publish_status(self, state: str, parent: dict[str, Any]) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": state}, parent=parent)
