"""The plan that a user holds."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from gpulab.backends.operands import adopt
from gpulab.display.report import Report, Reported
from gpulab.fft.errors import SHORTENED, shortened
from gpulab.fft.planning import Planner
from gpulab.fft.recording import logs
from gpulab.fft.report import describe_route


class Plan(Reported, functools.partial[Any]):
    """Made by `gpulab.fft.plan`. `plan(x, out=None)` transforms any array of the shape and type that it is for.

    With `out=x` it works in place. Otherwise `x` is left as it was.
    """

    # A partial is called in C. A `__call__` method would add a tenth to the cost of a small transform.

    @property
    def _planner(self) -> Planner:
        planner: Planner = self.args[0]
        return planner

    @property
    def backend(self) -> str:
        return self._planner.engine.backend.name

    @property
    def work_bytes(self) -> int:
        """The device memory that cuFFT holds for this plan to work in."""
        return sum(transformer.work_bytes for transformer in self._planner.transformers())

    @property
    def raw(self) -> Any:
        """CuPy's plan, unscaled and with no callbacks. `with plan.raw:` makes `cupy.fft` use it."""
        return self._planner.raw

    def __get__(self, *_: object) -> Plan:
        return self  # Stored in a class, a partial would turn into a method.

    def _report(self) -> Report:
        return describe_route(self._planner.request, self._planner.first_route, self._planner.devices)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A plan belongs to one process, and cannot be pickled. Call gpulab.fft.plan where it is used.")


def make_plan(planner: Planner) -> Plan:
    return Plan(plan, planner)


def plan(planner: Planner, /, x: Any, out: Any = None) -> Any:
    try:
        if not logs:
            for repeat in planner.repeaters:
                if (result := repeat(x, out)) is not None:
                    return result
        return planner.call(adopt(x), out)
    except SHORTENED as error:
        del x, out, planner
        raise shortened(error) from None
