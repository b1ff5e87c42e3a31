"""cuRAND's host calls that fill an array, with NumPy's numbers."""

from dataclasses import dataclass, field

import numpy as np

from gpulab.programs.simulated.api.copies import Rows, write_rows
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.sim.status import Refusal

_FIRST_QUASIRANDOM = 200
_OTHER_NUMBERS = "curandGenerate gives numbers of the right distribution here, but not those that a GPU gives."


@dataclass
class Generator:
    numbers: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    stream: int = 0


@call()
def curandCreateGenerator(runtime: Runtime, out: Word, kind: int) -> None:
    if kind >= _FIRST_QUASIRANDOM:
        raise runtime.unsupported("cuRAND's quasirandom generators")
    runtime.give_handle(out, Generator())


@call()
def curandDestroyGenerator(runtime: Runtime, handle: Word) -> None:
    runtime.held(handle, Generator, destroy=True)


@call()
def curandSetPseudoRandomGeneratorSeed(runtime: Runtime, handle: Word, seed: Word) -> None:
    runtime.held(handle, Generator).numbers = np.random.default_rng(seed)


@call()
def curandSetStream(runtime: Runtime, handle: Word, stream: Word) -> None:
    runtime.held(handle, Generator).stream = stream


@call("curandGenerateUniform", "curandGenerateUniformDouble")
def curandGenerate(runtime: Runtime, handle: Word, out: Word, count: Word) -> None:
    """A uniform number is above 0, and can be 1."""
    generator, name = runtime.held(handle, Generator), runtime.request.name
    dtype = np.dtype("f8" if name.endswith("Double") else "f4" if name.endswith("Uniform") else "u4")
    rows = Rows(out, count * dtype.itemsize)
    try:
        if not runtime.memory.checked(out, rows.width, "writes"):
            raise runtime.error(f"{name} was given a host pointer", "The array must be on the device.")
    except Refusal as refusal:
        raise runtime.error(f"{name} would go outside its array", refusal.reason) from None

    def work() -> None:
        numbers = generator.numbers
        values = numbers.integers(2**32, size=count) if dtype.kind == "u" else 1 - numbers.random(count)
        write_rows(runtime, rows, values.astype(dtype).view(np.uint8), f"{name}{runtime.place().at()}")

    runtime.notes[_OTHER_NUMBERS] = None
    runtime.timeline.submit(runtime.stream(generator.stream), work)
