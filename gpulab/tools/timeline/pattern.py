"""The waves, the tail and the imbalance in the blocks' times, and what to do about them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpulab.display.quantities import counted

SHORTEST_TAIL, _LONG_TAIL = 0.01, 0.15
"""Of the launch's time."""
STRAGGLER = 2
"""Times the median block."""
_MANY_WAVES, _STARVED = 4, 0.5


def _running_blocks(
    start: NDArray[np.float64], end: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The moments at which a block starts or ends, and how many are running just after each."""
    moments = np.unique(np.concatenate([start, end]))
    started, ended = (np.sort(times).searchsorted(moments, "right") for times in (start, end))
    return moments, started - ended


class BlockPattern:
    """Of a launch on `sms` multiprocessors, which have `room` for so many blocks each."""

    def __init__(self, start: NDArray[np.float64], end: NDArray[np.float64], sms: int, room: int) -> None:
        self.sms, self.room, self.blocks = sms, room, start.size
        self.wave = sms * room
        self.span = float(end.max())
        self.lengths = end - start
        self.median, self.longest = float(np.median(self.lengths)), int(self.lengths.argmax())
        moments, running = _running_blocks(start, end)
        busy = np.flatnonzero(2 * running[:-1] >= running.max())
        self.tail_start = max(float(moments[busy[-1] + 1]) if busy.size else self.span, float(start.max()))
        """From here on, no block is waiting, and fewer than half as many run as at the peak."""
        self.tail = 1 - self.tail_start / self.span if self.span else 0
        self.last = int(end.argmax())
        self.filled = float(self.lengths.sum()) / (self.span * self.wave) if self.span else 0
        """The share of the GPU's places for blocks that was taken, on average."""

    def are_long(self) -> NDArray[np.bool_]:
        return (self.lengths >= STRAGGLER * self.median) & (self.median > 0)

    def sentence(self) -> str:
        waves = self.blocks / self.wave
        if waves < 1:
            ran = f"{counted(self.blocks, 'block')} filled {_percent(waves)} of one wave of {self.wave:,}"
        else:
            count = f"{waves:,.0f}" if waves >= 20 else f"{waves:.2f}".rstrip("0").rstrip(".")
            ran = f"{counted(self.blocks, 'block')} ran in {count} wave{'' if count == '1' else 's'} of {self.wave:,}"
        tail = f"a tail of {self.tail:.0%} of the time" if self.tail >= SHORTEST_TAIL else "no tail"
        if self.blocks == 1 or not self.median:
            return f"{ran}, with {tail}."
        return f"{ran}, with {tail}, and the longest block took {self._times_median(self.longest)}."

    def advice(self, spell: Callable[[float], str]) -> str | None:
        """For what costs the most, if anything costs much. `spell` gives a length its unit."""
        if self.blocks < (1 - _LONG_TAIL) * self.sms:
            idle = self.sms - self.blocks
            return f"{idle} of the {self.sms} SMs had no block. Split the work into more blocks, even if smaller ones."
        if self.tail >= _LONG_TAIL and self.are_long()[self.last]:
            can_start_sooner = self.last >= self.wave
            return (
                f"The launch waited for block {self.last:,}, which took {spell(self.lengths[self.last])}: "
                f"{self._times_median(self.last)}. Split the long blocks' work"
                + (", or give it to the first blocks." if can_start_sooner else ".")
            )
        if self.tail >= _LONG_TAIL and self.blocks > self.wave and 0 < 2 * (self.blocks % self.wave) < self.wave:
            return (
                f"The last wave has only {counted(self.blocks % self.wave, 'block')}. Launch a multiple of "
                f"{self.wave:,} blocks and share the work among them, or many more and shorter ones."
            )
        if self.blocks >= _MANY_WAVES * self.wave and self.filled < _STARVED * (1 - self.tail):
            return (
                f"Blocks end faster than the GPU starts them, so the SMs were only {self.filled:.0%} full. "
                "Give each block more work, as with more threads or a grid-stride loop."
            )
        return None

    def _times_median(self, block: int) -> str:
        return f"{self.lengths[block] / self.median:,.1f}x the median"


def _percent(share: float) -> str:
    """Rounded down, so that it is never 100%."""
    return f"{int(100 * share)}%" if share >= 0.01 else "under 1%"
