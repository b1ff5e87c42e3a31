"""Refusals that are both gpulab's and of the kind that NumPy would raise, and how a notebook shows any of them."""

from __future__ import annotations

import traceback

from gpulab.errors import GpuLabError, LaunchError, short_traceback

SHORTENED = (GpuLabError, ValueError, TypeError, IndexError)


class PlanValueError(ValueError, LaunchError):
    """Nothing ran."""


class PlanTypeError(TypeError, LaunchError):
    """Nothing ran."""


def shortened(error: Exception) -> Exception:
    """A notebook keeps its last exception, whose frames would keep the user's arrays alive."""
    error.__context__ = None
    if isinstance(error, PlanValueError | PlanTypeError) or not isinstance(error, GpuLabError):
        kind = type(error).__mro__[isinstance(error, GpuLabError)]
        vars(error)["_render_traceback_"] = short_traceback(kind, error, traceback.extract_stack()).copy
    return error.with_traceback(None)
