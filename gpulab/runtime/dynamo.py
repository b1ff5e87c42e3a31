"""Under `torch.compile`, a launch is a graph break: Dynamo must not follow it into gpulab."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
DYNAMO, modules = "torch._dynamo", sys.modules


def is_tracing() -> bool:
    """Ask only if `DYNAMO in modules`, which costs a launch far less than this call."""
    return bool(getattr(modules["torch"].compiler, "is_dynamo_compiling", bool)())  # New in PyTorch 2.3


def untraced(function: Callable[..., Any]) -> Any:
    return modules["torch"].compiler.disable(function)


def breaks_graph(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For what is not on the way of every launch, and so can afford a further call."""

    @functools.wraps(function)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        chosen: Callable[_Parameters, _Result] = untraced(function) if DYNAMO in modules and is_tracing() else function
        return chosen(*arguments, **keywords)

    return call
