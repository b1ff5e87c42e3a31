"""Structs, vectors and lists of pointers that are given member by member."""

import collections
import ctypes
import functools
import re

import numpy as np
import pytest

import gpulab

pytestmark = pytest.mark.cuda_cpp
SOURCE = """
#include <cuda_fp16.h>
struct Span { int length; float* values; float scale; };
struct Pair { Span in; const float* bias; float2 ends; };
enum class Mode : unsigned char { off, on };
struct Base { short first; };
template <class T> struct Odd : Base {
    Mode mode; __half h; T weights[2][2]; union { int whole; float part; }; unsigned low : 3; int high : 5; T* rows[2];
};
__global__ void scale(Span s) { s.values[threadIdx.x] *= s.scale; }
__global__ void bump(Span s, size_t step) { s.values[threadIdx.x * step] += s.length; }
__global__ void nested(Pair p, float* out) { out[0] = p.in.values[p.in.length] * p.ends.y + *p.bias; }
template <class T> __global__ void odd(Odd<T> o) {
    T seen[] = {T(o.first), T((int)o.mode), T(__half2float(o.h)), o.weights[1][0], T(o.part), T(o.low), T(o.high)};
    for (int i = 0; i < 7; i++) o.rows[1][i] = seen[i] + *o.rows[0];
}
__global__ void each(const Span* spans) { Span s = spans[threadIdx.x]; s.values[s.length] = s.scale; }
__global__ void vector(float4 v, dim3 d, float* out) { *out = v.x + 10 * v.w + 100 * d.z; }
__global__ void gather(const float* const* rows, float** outs, int at) { outs[threadIdx.x][0] = rows[threadIdx.x][at]; }
"""


@functools.cache
def module():
    return gpulab.compile_cuda(SOURCE)


class Span(ctypes.Structure):
    _fields_ = (("n", ctypes.c_int), ("data", ctypes.py_object), ("factor", ctypes.c_float))


class ByAddress(ctypes.Structure):
    _fields_ = (("n", ctypes.c_int), ("data", ctypes.c_void_p), ("factor", ctypes.c_float))


WAYS = {
    "tuple": lambda x, factor: (4, x, factor),
    "dict": lambda x, factor: {"scale": factor, "values": x, "length": 4},
    "ctypes": lambda x, factor: Span(4, x, factor),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device], ids=["host", "device"])
def test_each_way_of_giving_a_struct_writes_its_array_again_and_again(backend, way, place):
    launch, x, y = module()["scale"][1, 4], place(np.ones(4, "f")), place(np.ones(4, "f"))
    for array, factor, check in [(x, 2.0, True), (y, 3.0, True), (x, 5.0, False), (y, 7.0, False), (x, 0.5, True)]:
        launch(WAYS[way](array, factor), check=check)
    assert gpulab.to_host(x).tolist() == [5] * 4 and gpulab.to_host(y).tolist() == [21] * 4


def test_a_ctypes_struct_can_hold_an_address(backend):
    x = gpulab.to_device(np.ones(4, "f"))
    module()["scale"][1, 4](ByAddress(4, x.data.ptr, 2))
    assert x.get().tolist() == [2] * 4


def test_structs_nest_and_may_mix_host_and_device_arrays(backend):
    values, bias, out = gpulab.to_device(np.arange(4, dtype="f")), np.full(1, 0.5, "f"), np.zeros(1, "f")
    bias.flags.writeable = False
    module()["nested"][1, 1]({"in": (3, values, 0), "bias": bias, "ends": {"x": 1, "y": 10}}, out)
    assert out[0] == 30.5


@pytest.mark.parametrize("given", ["tuple", "dict"])
def test_bases_arrays_unions_and_bit_fields_lie_where_the_compiler_has_them(backend, given):
    rows = [np.ones(1), np.zeros(7)]
    members = {"first": -3, "mode": 1, "h": 1.5, "weights": np.array([[0, 0], [8, 0]]), "part": 0.25}
    members |= {"low": 7, "high": -16, "rows": rows}
    value = members if given == "dict" else tuple({**members, "part": {"part": 0.25}}.values())
    module()["odd<double>"][1, 1](value)
    assert (rows[1] - 1).tolist() == [-3, 1, 1.5, 8, 0.25, 7, -16]


def test_a_vector_takes_its_lanes(backend):
    module()["vector"][1, 1]((1, 0, 0, 2), {"x": 1, "y": 1, "z": 3}, out := np.zeros(1, "f"))
    assert out[0] == 321


@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device], ids=["host", "device"])
def test_an_overrun_through_a_member_names_it(checker, place):
    base = place(np.zeros(64, "f"))
    module()["bump"][1, 8]((1, base[:40], 0), 1)
    with pytest.raises(gpulab.KernelFault, match=r"s\.values\[40\]; s\.values has 40 elements") as caught:
        module()["bump"][1, 41]((1, base[:40], 0), 1)
    assert (caught.value.argument, caught.value.index) == ("s.values", 40) and not gpulab.to_host(base)[40:].any()


def test_a_list_of_arrays_is_a_pointer_to_pointers(backend):
    rows = [np.arange(3, dtype="f"), gpulab.to_device(np.arange(10, 13, dtype="f"))]
    outs = gpulab.to_device(np.zeros(1, "f")), np.zeros(1, "f")
    module()["gather"][1, 2](rows, outs, 2)
    assert [gpulab.to_host(out)[0] for out in outs] == [2, 12]
    assert "rows[0][3]" in module()["gather"][1, 2].sanitize(rows, outs, 3)[0].message
    with pytest.raises(gpulab.KernelFault, match=r"rows\[2\]; rows has 2 elements"):
        module()["gather"][1, 3](rows, [*outs, outs[0]], 0)


@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device], ids=["host", "device"])
def test_an_overrun_of_an_array_in_a_list_names_it(checker, place):
    rows, outs = [place(np.full(40, row, "f")) for row in range(64)], [place(np.zeros(1, "f")) for _ in range(64)]
    module()["gather"][1, 64](rows, outs, 39)
    assert [gpulab.to_host(out)[0] for out in outs] == list(range(64))
    for at, words in [(39, r"rows\[5\]\[39\]; rows\[5\] has 39 elements"), (-1, r"before the start of rows\[")]:
        with pytest.raises(gpulab.KernelFault, match=words):
            module()["gather"][1, 64]([*rows[:5], place(np.zeros(39, "f")), *rows[6:]], outs, at)


def test_a_pointer_to_structs_takes_a_list_of_them(backend):
    x, y = np.zeros(2, "f"), gpulab.to_device(np.zeros(2, "f"))
    module()["each"][1, 2]([(1, x, 5), {"length": 0, "values": y, "scale": 7}])
    assert (x.tolist(), y.get().tolist()) == ([0, 5], [7, 0])
    assert "spans[0].values[2]" in module()["each"][1, 1].sanitize([(2, x, 5)])[0].message


def test_only_an_address_is_called_one(sim):
    kernel = gpulab.compile_cuda("struct S { int shape[2]; }; __global__ void k(S s, size_t seed, float* x) {}")["k"]
    kernel[1, 1](([4, 8],), 2**40, 0), kernel[1, 1](np.array((3, 4), "i4,i4")[()], 0, None)
    assert kernel.unchecked == ()
    kernel[1, 1](([4, 8],), 0, gpulab.to_device(X).data.ptr)
    assert [gap.partition(",")[0] for gap in kernel.unchecked] == ["x was given as an address"]


def test_a_list_beside_an_array_of_addresses_raises_no_alarm(checker):
    row, outs = gpulab.to_device(np.arange(4, dtype="f")), [np.zeros(1, "f")]
    module()["gather"][1, 1](np.array([row.data.ptr], np.uint64), outs, 3)
    assert outs[0][0] == 3


def test_the_tools_see_members_and_leave_them_as_they_were(backend):
    x, outs = gpulab.to_device(np.ones(32, "f")), [gpulab.to_device(np.zeros(1, "f"))]
    for launch, arguments in [(module()["scale"][1, 32], [(32, x, 2)]), (module()["gather"][1, 1], [[x], outs, 0])]:
        assert launch.time(*arguments).median > 0 and launch.sanitize(*arguments) == [] and launch.trace(*arguments)
        assert launch.profile(*arguments).totals["global_store_requests"] == 1
    assert x.get().tolist() == [1] * 32 and outs[0].get()[0] == 0


X = np.ones(4, "f")


class Short(ctypes.Structure):
    _fields_ = (("n", ctypes.c_int), ("data", ctypes.c_int), ("factor", ctypes.c_float))


@pytest.mark.parametrize(
    ("kernel", "arguments", "words"),
    [
        ("scale", [(4, X)], "takes 3 values (int length, float* values, float scale), and got 2"),
        ("scale", [(4.5, X, 1)], "Argument 1 of scale, Span s, has int s.length, which must be an integer"),
        ("scale", [(4, X.astype("d"), 1)], "float* s.values, which needs an array of float32"),
        ("scale", [(4, X[::2], 1)], "gpulab.strided(s.values)"),
        ("scale", [{"length": 4, "values": X}], "lacks float scale"),
        ("scale", [{"length": 4, "value": X, "scale": 1}], "no member 'value'"),
        ("scale", [Short()], "Short.data has 4 at 4"),
        ("scale", [collections.namedtuple("N", "scale values length")(1, X, 4)], "N has scale, values, length"),
        ("gather", [np.ones((2, 2), "f"), [X], 0], "pass list(rows)"),
        ("scale", [7], "needs a tuple or a dict"),
        ("nested", [(7, X, (0, 0)), X], "Span p.in, which is a struct"),
        ("nested", [((1, X, 1), X, (0, "a")), X], "float p.ends.y, which must be a real number"),
        ("odd<float>", [(0, 0, 0, [[0, 0], [0]], (1,), 0, 0, [X, X])], "o.weights, which at [1] has 2 elements"),
        ("odd<float>", [(0, 0, 0, np.eye(2), (1,), 8, 0, [X, X])], "has 3 bits, which hold 0 to 7"),
        ("odd<float>", [(0, 0, 0, np.eye(2), {"whole": 1, "part": 1}, 0, 0, [X, X])], "exactly one of"),
        ("gather", [[X, X.astype("i")], [X], 0], "rows[1], which needs an array of float32"),
    ],
)
def test_a_wrong_member_is_named(sim, kernel, arguments, words):
    with pytest.raises(gpulab.LaunchError, match=re.escape(words)):
        module()[kernel][1, 1](*arguments)


def test_ptx_takes_a_ctypes_struct_and_a_list_of_arrays(backend):
    copy, x = gpulab.compile_ptx(module().ptx), gpulab.to_device(np.ones(4, "f"))
    with pytest.raises(gpulab.LaunchError, match="members are not known"):
        copy["scale"][1, 4]((4, x, 3))
    copy["scale"][1, 4](ByAddress(4, x.data.ptr, 3))
    copy["gather"][1, 1]([x], [out := np.zeros(1, "f")], 1)
    assert out[0] == 3
