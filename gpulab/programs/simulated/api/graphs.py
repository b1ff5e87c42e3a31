"""Graphs that are captured from streams. The order of the calls is one that the graph allows, so a list holds it."""

from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.simulated.timeline import Graph
from gpulab.sim.status import Refusal, Status

_RELAXED = 2


@call()
def cudaStreamBeginCapture(runtime: Runtime, handle: Word, mode: int) -> None:
    if (stream := runtime.stream(handle)) is runtime.timeline.default:
        reason = "The default stream cannot be captured. Make one with cudaStreamCreate."
        raise Refusal(Status.cudaErrorStreamCaptureUnsupported, reason)
    if stream.capture:
        raise Refusal(Status.cudaErrorIllegalState, "The stream is being captured already.")
    stream.capture = Graph(is_relaxed=mode == _RELAXED)


@call()
def cudaGraphCreate(runtime: Runtime, out: Word) -> None:
    runtime.give_handle(out, Graph())


@call()
def cudaStreamEndCapture(runtime: Runtime, handle: Word, out: Word) -> None:
    if not (graph := runtime.stream(handle).capture):
        raise Refusal(Status.cudaErrorIllegalState, "The stream is not being captured.")
    for stream in runtime.timeline.streams:
        stream.capture = None if stream.capture is graph else stream.capture
    if graph.is_spoilt:
        runtime.give(out, "Q", 0)
        raise Refusal(Status.cudaErrorStreamCaptureInvalidated, "A call failed during the capture.")
    runtime.give_handle(out, graph)


@call()
def cudaStreamIsCapturing(runtime: Runtime, stream: Word, out: Word) -> None:
    graph = runtime.stream(stream).capture
    runtime.give(out, "i", 1 + graph.is_spoilt if graph else 0)


@call("cudaGraphInstantiateWithFlags", "cudaGraphClone")
def cudaGraphInstantiate(runtime: Runtime, out: Word, graph: Word) -> None:
    runtime.give_handle(out, runtime.held(graph, Graph))


@call()
def cudaGraphLaunch(runtime: Runtime, graph: Word, stream: Word) -> None:
    for step in runtime.held(graph, Graph).steps:
        if not runtime.fault_status:
            runtime.timeline.submit(runtime.stream(stream), step)


@call()
def cudaGraphGetNodes(runtime: Runtime, graph: Word, nodes: Word, count: Word) -> None:
    if nodes:
        raise runtime.unsupported("the nodes of a graph, only their number")
    runtime.give(count, "Q", len(runtime.held(graph, Graph).steps))


@call("cudaGraphExecDestroy")
def cudaGraphDestroy(runtime: Runtime, graph: Word) -> None:
    runtime.held(graph, Graph, destroy=True)
