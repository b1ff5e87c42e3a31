"""The last minutes of every device and of the notebook's cells, and the one thread that samples them."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpulab.backends import inventory
from gpulab.backends.specification import Specification
from gpulab.backends.telemetry import Reading, Sample, Unavailable
from gpulab.monitor.cell_labels import cell_label

INTERVAL = 1.0
WINDOW = 300
"""The seconds that are kept."""
_MOST_CELLS, _NEWEST_CELLS = 60, 6
THREAD_NAME = "gpulab-poller"


class CellRun(NamedTuple):
    number: int
    code: str
    """Its label."""
    start: float
    before: Mapping[int | None, Reading]
    """Each device's memory in use."""
    end: float | None = None
    after: Mapping[int | None, Reading] = {}
    noticed: float | None = None
    """The time of the first sample after its end. A cell that ran during a pause ages from then."""

    def memory_change(self, ordinal: int | None, now: Reading) -> float | None:
        """`now` stands in while the cell is running."""
        before, after = self.before.get(ordinal), now if self.end is None else self.after.get(ordinal)
        if before is None or after is None or isinstance(before, Unavailable) or isinstance(after, Unavailable):
            return None
        return after - before

    def largest_change(self) -> float:
        return max((abs(self.memory_change(ordinal, self.after[ordinal]) or 0) for ordinal in self.after), default=0)


def _importance(cell: CellRun) -> tuple[float, bool]:
    """Run All must not push out the cells that took the memory, or else the time."""
    return cell.largest_change(), (cell.end or cell.start) - cell.start >= INTERVAL


class Recorder:
    """It serves one view at a time, and does nothing while it has none."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.devices: list[Specification] = []
        self._running: tuple[int, str] | None = None
        self.last_cell_event = clock()
        self._samples: dict[int | None, deque[tuple[float, Sample]]] = {}
        self._cells: list[CellRun] = []
        self._tick: Callable[[], None] | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._woken = threading.Event()

    @property
    def cell_is_running(self) -> bool:
        return self._running is not None

    def history(self, ordinal: int | None) -> list[tuple[float, Sample]]:
        with self._lock:
            return list(self._samples.get(ordinal, ()))

    def cells(self) -> list[CellRun]:
        with self._lock:
            return list(self._cells)

    def sample(self, shown: int | None) -> None:
        """Every device, and the one with this ordinal in full."""
        for device in self.devices:
            sample = inventory.sensors(device).sample(in_full=device.ordinal == shown)
            with self._lock:
                history = self._samples.setdefault(device.ordinal, deque(maxlen=round(2 * WINDOW / INTERVAL)))
                if history and history[-1][0] > self.clock():  # The clock was set back.
                    history.clear()
                history.append((now := self.clock(), sample))
                while history[0][0] < now - WINDOW:
                    history.popleft()
        with self._lock:
            now = self.clock()
            cells = (cell._replace(noticed=now) if cell.end and not cell.noticed else cell for cell in self._cells)
            self._cells = [cell for cell in cells if now - (cell.noticed or now) < WINDOW]

    def watch(self, devices: list[Specification]) -> None:
        """Cells are charged for these from now on, sampled or not. So is the rest of the one that is running."""
        self.devices = devices
        if devices and self._running:
            self._charge(*self._running)

    def _memory_used(self) -> dict[int | None, Reading]:
        """Read at a cell's two ends, so that a cell that is over between two samples is still charged."""
        devices = {device.ordinal: device for device in (*self.devices, inventory.simulated())}  # A cell may switch.
        return {ordinal: inventory.sensors(device).memory_used() for ordinal, device in devices.items()}

    def cell_started(self, number: int, code: str) -> None:
        self.last_cell_event, self._running = self.clock(), (number, code)
        if self.devices:
            self._charge(number, code)

    def _charge(self, number: int, code: str) -> None:
        run = CellRun(number, cell_label(code), self.clock(), self._memory_used())
        with self._lock:
            if not self._running or (self._cells and self._cells[-1].number == number and self._cells[-1].end is None):
                return
            if len(self._cells) == _MOST_CELLS:
                self._cells.remove(min(self._cells[:-_NEWEST_CELLS], key=_importance))
            self._cells.append(run)

    def cell_finished(self) -> None:
        self.last_cell_event, self._running = self.clock(), None
        if any(cell.end is None for cell in self.cells()):
            end, after = self.clock(), self._memory_used()
            with self._lock:
                self._cells = [cell if cell.end else cell._replace(end=end, after=after) for cell in self._cells]

    def start(self, tick: Callable[[], None]) -> None:
        """Call `tick` every interval, in place of any earlier one."""
        with self._lock:
            self._tick = tick
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._poll, name=THREAD_NAME, daemon=True)
                self._thread.start()

    def stop(self, tick: Callable[[], None]) -> None:
        """It does not wait, since a sick driver can hold the thread for long."""
        with self._lock:
            if self._tick == tick:
                self._tick = None
                self._woken.set()

    def _poll(self) -> None:
        due = time.monotonic() + INTERVAL
        while True:
            self._woken.wait(max(due - time.monotonic(), INTERVAL / 10))
            with self._lock:
                self._woken.clear()
                if (tick := self._tick) is None:
                    self._thread = None
                    return
            if time.monotonic() >= due:
                due = time.monotonic() + INTERVAL
                tick()
