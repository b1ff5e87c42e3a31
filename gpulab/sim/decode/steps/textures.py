"""`tex`, `tld4` and `txq`, on texture objects."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpulab.errors import UnsupportedError
from gpulab.fault_messages import FaultMessage
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import Brackets, Operand
from gpulab.sim import sampling
from gpulab.sim.decode.site import Site
from gpulab.sim.decode.steps.table import handles
from gpulab.sim.engine.faults import fault
from gpulab.sim.engine.groups import Group
from gpulab.sim.engine.regions import Place
from gpulab.sim.engine.routine import Reader
from gpulab.sim.operation import Indices, Lanes
from gpulab.sim.textures import SimulatedTexture, texture_with

_Lookup = Callable[[SimulatedTexture, Sequence[Lanes], Sequence[Lanes]], Lanes]


@handles("tex.2d.v4.f32.f32")
def _sample(form: Form, site: Site) -> None:
    """With no mipmaps, a level or a gradient changes nothing."""
    _build(form, site, sampling.sample, ignored=1 if "level" in form else 2 if "grad" in form else 0)


@handles("tex.2d.v4.f32.s32")
def _fetch(form: Form, site: Site) -> None:
    _build(form, site, sampling.fetch)


@handles("tld4.r.2d.v4.f32.f32")
def _gather(form: Form, site: Site) -> None:
    channel = "rgba".index(form.which(*"rgba") or "r")
    _build(form, site, lambda texture, point, offsets: sampling.gather(texture, point, offsets, channel))


@handles("txq.width.b32")
def _query(form: Form, site: Site) -> None:
    result, address = site.expect(2)
    write, handle, place = site.target(result, "b32"), site.source(site.inside(address), "b64"), site.step.place
    axis = ("width", "height", "depth").index(form.modifiers[0])

    def act(group: Group) -> None:
        lengths = np.empty(len(values := handle(group)), np.uint32)
        for texture, lanes in _textures(group, place, values):
            lengths[lanes] = (*texture.lengths, 0, 0)[axis]
        write(group, lengths)

    site.step.act = act


def _build(form: Form, site: Site, look_up: _Lookup, ignored: int = 0) -> None:
    result, address, *rest = site.expect(2 + ignored, 3 + ignored)
    if isinstance(address, Brackets) and len(address.items) == 3:
        raise UnsupportedError("The simulator has no sampler apart from its texture. Run this kernel on a GPU.")
    if not (isinstance(address, Brackets) and address.opener == "[" and len(address.items) == 2):
        raise ValueError(f"{form} needs a texture object and its coordinates here, such as [%rd1, {{%f1, %f2}}]")
    axes, (result_type, coordinate_type) = int((form.which("1d", "2d", "3d") or "")[0]), form.types
    results = site.flatten(*site.flatten(result))
    if len(results) not in (4, 5):
        raise ValueError(f"{form} gives 4 results, not {len(results)}")
    writers = [site.target(each, name) for each, name in zip(results, [*[result_type] * 4, "pred"], strict=False)]
    handle, place = site.source(address.items[0], "b64"), site.step.place
    readers = _vector(site, address.items[1], axes, coordinate_type)
    if rest[ignored:]:
        readers += _vector(site, rest[ignored], axes, "s32")

    def act(group: Group) -> None:
        given = handle(group)
        _, *sources = np.broadcast_arrays(given, *[read(group) for read in readers])
        words = np.empty((4, len(sources[0])), np.uint32)
        for texture, lanes in _textures(group, place, given):
            if mismatch := _mismatch(texture, form, axes):
                raise fault(group, place, 0 if isinstance(lanes, slice) else int(lanes[0]), mismatch)
            chosen = [source[lanes] for source in sources]
            words[:, lanes] = look_up(texture, chosen[:axes], chosen[axes:] or [np.zeros(1, np.int32)] * axes).T
        is_resident = np.ones(1, np.bool_)  # Only a sparse texture has texels that are not.
        for write, value in zip(writers, [*words, is_resident], strict=False):
            write(group, value)

    site.step.act = act


def _vector(site: Site, operand: Operand, axes: int, type_name: str) -> list[Reader]:
    if len(items := site.flatten(operand)) < axes:
        raise ValueError(f"{site.spelled} needs {axes} coordinates, not {len(items)}")
    return [site.source(item, type_name) for item in items[:axes]]


def _textures(group: Group, place: Place, given: Lanes) -> Iterator[tuple[SimulatedTexture, Indices | slice]]:
    """Each texture among the threads' handles, with the threads that have it."""
    for handle in (distinct := np.unique(given).tolist()):
        if not (texture := texture_with(handle)):
            kind, what = ("out-of-bounds", "a bad") if handle else ("null", "a null")
            detail = f"read {handle:#x}, which is no texture object of this launch. Pass gpulab.texture(array) for it."
            lane = int(np.argmax(given == handle))
            raise fault(group, place, lane, FaultMessage(kind, f"read {what} texture", detail))
        yield texture, slice(None) if len(distinct) == 1 else np.flatnonzero(given == handle)


def _mismatch(texture: SimulatedTexture, form: Form, axes: int) -> FaultMessage | None:
    """A launch checks this first, but only where it can tell which instructions read which texture."""
    if len(texture.lengths) != axes:
        detail = f"read a {len(texture.lengths)}-D texture in {axes}-D. Are the textures in the right order?"
    elif (form.type == "f32") != (texture.texels.dtype.kind == "f"):
        detail = f"read a texture of {texture.texels.dtype} as .{form.type}. The hardware does not convert."
    elif axes == 1 and texture.is_linear_memory != (form.types[1] == "s32"):
        detail = "used tex1D and tex1Dfetch on one texture, which CUDA does not allow. Pass a texture for each."
    else:
        return None
    return FaultMessage("trap", "read a texture of another kind", detail)
