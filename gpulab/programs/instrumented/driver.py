"""CUDA's driver in the program's process, whose context holds its memory. gpulab calls it through the channel."""

import functools
import struct

from gpulab.errors import BackendError
from gpulab.programs.channel import Channel

_SCRATCH_BYTES = 64


class RemoteDriver:
    def __init__(self, channel: Channel, finder: int) -> None:
        """`finder` is the program's function that gives the address of another, by its name."""
        self.channel, self._finder = channel, finder
        self.text = functools.cache(lambda text: channel.keep(f"{text}\0".encode()))
        """The address of a copy in the program's memory."""
        self._address = functools.cache(lambda name: channel.run(finder, self.text(name)))
        self._scratch = channel.keep(bytes(_SCRATCH_BYTES))

    def status(self, name: str, *arguments: int) -> int:
        if not (function := self._address(name)):
            raise BackendError(f"--check and --profile need {name}, which this driver lacks. Update the driver.")
        return self.channel.run(function, *arguments) & 0xFFFFFFFF

    def do(self, name: str, *arguments: int) -> None:
        if status := self.status(name, *arguments):
            raise BackendError(f"{name} failed with error {status} in the program. Leave out --check and --profile.")

    def ask(self, forms: str, name: str, *arguments: int, before: tuple[int, ...] = ()) -> tuple[int, ...] | None:
        """The results, or None if the call fails. Each has one of `forms`. Their pointers follow `before`."""
        places = [self._scratch + 8 * index for index in range(len(forms))]
        if self.status(name, *before, *places, *arguments):
            return None
        data = self.channel.read(self._scratch, 8 * len(forms)).tobytes()
        return tuple(struct.unpack_from(f"<{form}", data, 8 * index)[0] for index, form in enumerate(forms))

    def get(self, form: str, name: str, *arguments: int, before: tuple[int, ...] = ()) -> int:
        """The one result of a call that should not fail."""
        if (results := self.ask(form, name, *arguments, before=before)) is None:
            raise BackendError(f"{name} failed in the program. Leave out --check and --profile.")
        return results[0]

    def put(self, form: str, value: int) -> int:
        """The address of a value, which lasts until the next call that has results."""
        self.channel.write(self._scratch, struct.pack(f"<{form}", value))
        return self._scratch
