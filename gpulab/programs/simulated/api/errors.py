"""Asking for errors, and for their texts."""

from gpulab.programs.simulated.runtime import Runtime, call
from gpulab.sim.status import error_text


def _see(runtime: Runtime, status: int) -> None:
    for failure in runtime.failures.values():
        failure.is_seen |= failure.refusal.status == status


@call(outlives_fault=True)
def cudaPeekAtLastError(runtime: Runtime) -> int:
    _see(runtime, status := runtime.last_errors.get(runtime.request.thread, 0))
    return status


@call(outlives_fault=True)
def cudaGetLastError(runtime: Runtime) -> int:
    status = cudaPeekAtLastError(runtime)
    runtime.last_errors[runtime.request.thread] = 0
    return status


@call("cudaGetErrorName", outlives_fault=True)
def cudaGetErrorString(runtime: Runtime, number: int) -> int:
    _see(runtime, number)
    text = error_text(number, is_name=runtime.request.name == "cudaGetErrorName")
    if text not in runtime.strings:
        runtime.strings[text] = runtime.channel.keep(f"{text}\0".encode())
    return runtime.strings[text]
