"""Streams, events and callbacks."""

import time

from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.simulated.timeline import Event, Stream
from gpulab.sim.status import Refusal, Status

_HIGHEST_PRIORITY = -5
_NO_TIMING = 2
_NOT_A_GPUS = "The times from events are the simulator's, on this CPU. They say nothing of a GPU's speed."


@call()
def cudaStreamCreateWithPriority(runtime: Runtime, out: Word, flags: int, priority: int) -> None:
    runtime.give_handle(out, stream := Stream(flags, min(0, max(priority, _HIGHEST_PRIORITY))))
    runtime.timeline.streams.append(stream)


@call()
def cudaStreamCreateWithFlags(runtime: Runtime, out: Word, flags: int) -> None:
    cudaStreamCreateWithPriority(runtime, out, flags, 0)


@call()
def cudaStreamCreate(runtime: Runtime, out: Word) -> None:
    cudaStreamCreateWithPriority(runtime, out, 0, 0)


@call()
def cudaStreamDestroy(runtime: Runtime, handle: Word) -> None:
    runtime.timeline.streams.remove(stream := runtime.held(handle, Stream, destroy=True))
    runtime.timeline.default.follows |= stream.follows


@call()
def cudaStreamGetFlags(runtime: Runtime, stream: Word, out: Word) -> None:
    runtime.give(out, "i", runtime.stream(stream).flags)


@call()
def cudaStreamGetPriority(runtime: Runtime, stream: Word, out: Word) -> None:
    runtime.give(out, "i", runtime.stream(stream).priority)


@call()
def cudaStreamGetDevice(runtime: Runtime, stream: Word, out: Word) -> None:
    runtime.stream(stream)
    runtime.give(out, "i", 0)


@call()
def cudaDeviceGetStreamPriorityRange(runtime: Runtime, least: Word, greatest: Word) -> None:
    for out, priority in ((least, 0), (greatest, _HIGHEST_PRIORITY)):
        if out:
            runtime.give(out, "i", priority)


@call("cudaStreamQuery")
def cudaStreamSynchronize(runtime: Runtime, stream: Word) -> None:
    runtime.synchronize(runtime.stream(stream))


def _call_back(runtime: Runtime, handle: int, function: int, *arguments: int) -> None:
    stream = runtime.stream(handle)

    def work() -> None:
        runtime.timeline.release(runtime.timeline.running.follows)
        runtime.show_printed()
        runtime.channel.run(function, *arguments)

    runtime.timeline.submit(stream, work)


@call()
def cudaStreamAddCallback(runtime: Runtime, stream: Word, function: Word, data: Word) -> None:
    _call_back(runtime, stream, function, stream, Status.cudaSuccess, data)


@call()
def cudaLaunchHostFunc(runtime: Runtime, stream: Word, function: Word, data: Word) -> None:
    _call_back(runtime, stream, function, data)


@call()
def cudaEventCreateWithFlags(runtime: Runtime, out: Word, flags: int) -> None:
    runtime.give_handle(out, Event(flags))


@call()
def cudaEventCreate(runtime: Runtime, out: Word) -> None:
    cudaEventCreateWithFlags(runtime, out, 0)


@call()
def cudaEventDestroy(runtime: Runtime, event: Word) -> None:
    runtime.held(event, Event, destroy=True)


@call("cudaEventRecordWithFlags")
def cudaEventRecord(runtime: Runtime, handle: Word, stream_handle: Word) -> None:
    event, stream = runtime.held(handle, Event), runtime.stream(stream_handle)

    def work() -> None:
        event.follows = frozenset(runtime.timeline.running.follows)
        event.seconds = time.perf_counter() + runtime.repeats.saved_seconds

    event.capture = stream.capture
    if not stream.capture:  # There it only joins streams, and is no node of the graph.
        runtime.timeline.submit(stream, work)


@call()
def cudaStreamWaitEvent(runtime: Runtime, stream_handle: Word, handle: Word) -> None:
    event, stream = runtime.held(handle, Event), runtime.stream(stream_handle)
    stream.follows |= event.follows
    if any(other.capture is event.capture for other in runtime.timeline.streams):
        stream.capture = stream.capture or event.capture


@call("cudaEventQuery")
def cudaEventSynchronize(runtime: Runtime, event: Word) -> None:
    runtime.timeline.release(runtime.held(event, Event).follows)
    runtime.show_printed()


@call("cudaEventElapsedTime_v2")
def cudaEventElapsedTime(runtime: Runtime, out: Word, first: Word, second: Word) -> None:
    start, end = runtime.held(first, Event), runtime.held(second, Event)
    if (start.flags | end.flags) & _NO_TIMING:
        raise Refusal(Status.cudaErrorInvalidResourceHandle, "An event was made with cudaEventDisableTiming.")
    if start.seconds is None or end.seconds is None:
        raise Refusal(Status.cudaErrorInvalidResourceHandle, "An event was never recorded. Call cudaEventRecord.")
    runtime.give(out, "f", 1000 * (end.seconds - start.seconds))
    runtime.notes[_NOT_A_GPUS] = None
