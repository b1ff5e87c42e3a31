"""`gpulab.devices()`: each device's identity, limits and present state."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpulab.backends import inventory, selection
from gpulab.backends.gpu.probe import probe
from gpulab.backends.specification import Specification
from gpulab.backends.telemetry import Sample
from gpulab.display.panels import Grid, Heading, Sections
from gpulab.display.quantities import counted
from gpulab.display.report import Folded, Note, Part, Report, Reported
from gpulab.errors import BackendError
from gpulab.monitor import readings
from gpulab.monitor.attributes import ESSENTIAL, attribute_sections
from gpulab.monitor.cards import cards, software, title, uuid_of
from gpulab.stored import stored


@stored
@dataclass(frozen=True, repr=False)
class Device(Reported):
    """A rate or a size that is not known is None. A reading that cannot be had says why."""

    name: str
    ordinal: int | None
    """What `gpulab.use` takes. None for the simulator."""
    backend: str
    current: bool
    arch: str
    uuid: str | None
    """As nvidia-smi -L gives it."""
    multiprocessors: int
    memory: int | None
    peak_bandwidth: float | None
    peak_flops: float | None
    readings: Sample
    _specification: Specification
    _software: str = ""
    """Pickles of version 1 lack it."""

    @property
    def attributes(self) -> dict[str, int]:
        """All that the driver reports, by its names less `CU_DEVICE_ATTRIBUTE_`."""
        return dict(self._specification.attributes)

    def _details(self) -> list[Part]:
        sections = attribute_sections(self._specification.attributes).sections
        rest = {group: rows for group, rows in sections.items() if group != ESSENTIAL}
        more = counted(sum(map(len, rest.values())), "more attribute")
        return [
            *readings.present_state(self.readings),
            Sections({ESSENTIAL: sections[ESSENTIAL]}),
            Folded(more, [Sections(rest)], f"{more} are in gpulab.devices()[i].attributes."),
        ]

    def _report(self) -> Report:
        return Report(title(self._specification), parts=[_cards([self]), *self._details()])


@stored
@dataclass(frozen=True, repr=False)
class Devices(Reported, Sequence[Device]):
    """The GPUs in CUDA's order, and then the simulator if it is current or there is nothing else."""

    _devices: tuple[Device, ...]
    _time: float
    _notes: tuple[Note, ...]

    def __getitem__(self, index: Any) -> Any:
        try:
            return self._devices[index]
        except IndexError:
            listed = ", ".join(f"[{at}] is {device.name}" for at, device in enumerate(self._devices))
            raise IndexError(f"There is no device {index}: {listed}.") from None

    def __len__(self) -> int:
        return len(self._devices)

    @property
    def current(self) -> Device:
        return next((device for device in self._devices if device.current), self._devices[0])

    @property
    def backend(self) -> str:
        return self.current.backend

    def _report(self) -> Report:
        opening, details = overview(self), self.current._details()
        if len(self) > 1:
            others = Note("gpulab.devices()[i] shows the same for each of the others.")
            details = [Heading(title(self.current._specification)), *details, others]
        return replace(opening, parts=[*opening.parts, *details])


def overview(snapshot: Devices) -> Report:
    """The cards alone."""
    gpus = sum(device.ordinal is not None for device in snapshot)
    subtitle = f"as of {readings.clock_time(snapshot._time)}"
    return Report(counted(gpus, "GPU") if gpus else "No GPU", subtitle, [*snapshot._notes, _cards(snapshot)])


def _cards(shown: Sequence[Device]) -> Grid:
    return cards([(device._specification, device.readings, device.current, device._software) for device in shown])


def current_ordinal() -> int | None:
    """As `selection.intended`, but a bad `GPULAB_BACKEND` gives -1, which no device has."""
    try:
        return selection.intended()
    except BackendError:
        return -1


def visible(current: int | None) -> list[Specification]:
    gpus = inventory.gpus()
    return [*gpus, inventory.simulated()] if current is None or not gpus else gpus


def problems() -> tuple[Note, ...]:
    """Why kernels cannot run on a GPU, if they cannot."""
    finding, backend = probe(), selection.opened()
    if finding.problem and not finding.has_gpu:
        return (Note(f"{finding.problem} Kernels run on the CPU, in a simulator with an H100's limits."),)
    if finding.problem:
        return (Note(f"{finding.problem} %cuda_doctor checks the whole install.", warning=True),)
    if backend and not backend.usable:
        return (Note("The GPU context is lost. Restart the Python kernel to use the GPU again.", warning=True),)
    try:
        selection.intended()
    except BackendError as error:
        return (Note(str(error), warning=True),)
    return ()


def _device(device: Specification, current: bool) -> Device:
    sample = inventory.sensors(device).sample()
    return Device(
        device.name,
        device.ordinal,
        "sim" if device.ordinal is None else "gpu",
        current,
        device.arch,
        uuid_of(device, sample),
        device.multiprocessors,
        device.memory,
        device.peak_bandwidth,
        device.peak_flops,
        sample,
        device,
        software(),
    )


def devices() -> Devices:
    """A snapshot of the devices. Looking at a GPU does not create a context on it."""
    current = current_ordinal()
    found = tuple(_device(each, each.ordinal == current) for each in visible(current))
    return Devices(found, time.time(), problems())
