"""gpulab.texture: its rules, its ways into a kernel, and the tools."""

import functools
import gc
import pickle

import numpy as np
import pytest

import gpulab
from tests.sim import texture_cases

pytestmark = pytest.mark.cuda_cpp
SOURCE = """
#define I threadIdx.x
typedef cudaTextureObject_t Texture;
struct Scene { int n; Texture image; Texture line; float* out; };
__global__ void fetch(Texture t, float* out) { out[I] = tex1Dfetch<float>(t, I); }
__global__ void line(Texture t, float* out) { out[I] = tex1D<float>(t, I + 1.0f); }
__global__ void both(Texture t, float* out) { out[I] = tex1D<float>(t, I + 0.5f) + tex1Dfetch<float>(t, I); }
__global__ void image(Texture t, float* out) { out[I] = tex2D<float>(t, I + 0.5f, 1.5f); }
__global__ void volume(Texture t, float* out) { out[I] = tex3D<float>(t, I + 0.5f, 1.5f, 2.5f); }
__global__ void colours(Texture t, float4* out) { out[I] = tex2D<float4>(t, I + 0.5f, 1.5f); }
__global__ void pairs(Texture t, float2* out) { tex1Dfetch(out + I, t, I); }
__global__ void pixels(Texture t, uchar4* out) { out[I] = tex2D<uchar4>(t, I, 1); }
__global__ void shorts(Texture t, int* out) { out[I] = tex2DLod<short>(t, I, 1, 0); }
__global__ void gather(Texture t, float4* out) { *out = tex2Dgather<float4>(t, 1, 1, 0); }
__global__ void scene(Scene s) { s.out[I] = tex2D<float>(s.image, I, s.n) + tex1Dfetch<float>(s.line, I); }
struct Pair { Texture t[2]; };
__global__ void pair(Pair p, float* out) { *out = tex1D<float>(p.t[0], 1) + tex1Dfetch<float>(p.t[1], 2); }
template <class T> __global__ void typed(Texture t, T* out) { *out = tex1Dfetch<T>(t, 1); }
__global__ void several(const Texture* t, float* out) { out[I] = tex2D<float>(t[I], 1, 1); }
"""


@functools.cache
def module():
    return gpulab.compile_cuda(SOURCE)


def numbers(*shape, dtype=np.float32):
    return np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)


def read(name, texture, count=4, channels=(), dtype=np.float32):
    out = np.zeros((count, *channels), dtype)
    module()[name][1, count](texture, out)
    return out.tolist()


@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device])
def test_each_function_reads_its_texels(backend, place):
    def texture(*shape, dtype=np.float32, **options):
        return gpulab.texture(place(numbers(*shape, dtype=dtype)), **options)

    assert read("fetch", texture(3)) == [1, 2, 3, 0]
    assert read("line", texture(3, filter="linear")) == [1.5, 2.5, 3, 3]
    assert read("line", texture(3, filter="linear", address="border")) == [1.5, 2.5, 1.5, 0]
    assert read("image", texture(2, 3, dtype=np.float16)) == [4, 5, 6, 6]
    assert read("image", texture(2, 8)) == [9, 10, 11, 12]
    assert read("shorts", texture(2, 4, dtype=np.int16), dtype=np.int32) == [5, 6, 7, 8]
    assert read("pixels", texture(2, 1, 4, dtype=np.uint8), 1, (4,), np.uint8) == [[5, 6, 7, 8]]
    assert read("pairs", texture(2, dtype=np.complex64), 2, (2,)) == [[1, 0], [2, 0]]
    assert read("gather", texture(2, 3), 1, (4,)) == [[4, 5, 2, 1]]


def test_the_kernel_tells_channels_from_an_axis(backend):
    array = numbers(3, 2, 4)
    texture = gpulab.texture(array)
    assert read("volume", texture) == array[2, 1].tolist()
    assert read("colours", texture, 2, (4,)) == array[1].tolist()


def test_fetching_takes_a_long_array_and_any_slice(backend):
    array = gpulab.to_device(numbers(200_000))
    assert read("fetch", gpulab.texture(array)) == [1, 2, 3, 4]
    assert read("fetch", gpulab.texture(array[3:6])) == [4, 5, 6, 0]


@pytest.mark.parametrize("place", [np.asarray, gpulab.to_device])
def test_each_launch_sees_what_the_array_holds(backend, place):
    array = place(numbers(2, 3))
    texture = gpulab.texture(array)
    assert read("image", texture) == [4, 5, 6, 6]
    array[1] = 9
    assert read("image", texture) == [9, 9, 9, 9]


def test_textures_go_in_structs_and_lists(backend):
    out, image = np.zeros(3, np.float32), numbers(2, 3)
    module()["scene"][1, 3]((1, gpulab.texture(image), gpulab.texture(numbers(3)), out))
    assert out.tolist() == [5, 7, 9]
    assert read("several", [gpulab.texture(image), gpulab.texture(-image)], 2) == [5, -5]
    line = gpulab.texture(numbers(3))
    assert read("pair", ([line, line],), 1) == [5]
    with pytest.raises(gpulab.LaunchError, match=r"s\.line, which cannot take this texture.*1-D.*\(2, 3\)"):
        module()["scene"][1, 3]((1, gpulab.texture(image), gpulab.texture(image), out))


def test_a_texture_is_followed_into_a_debug_builds_functions(backend):
    source = "__global__ void k(cudaTextureObject_t t, float2* out) { *out = tex2D<float2>(t, 1, 0); }"
    kernel, out = gpulab.compile_cuda(source, options=["-G"])["k"], np.zeros(2, np.float32)
    kernel[1, 1](gpulab.texture(numbers(2, 2, 2)), out)
    assert out.tolist() == [3, 4]
    with pytest.raises(gpulab.LaunchError, match="in 2-D"):
        kernel[1, 1](gpulab.texture(numbers(5)), out)


def test_the_tools_take_a_texture_and_leave_memory_alone(backend):
    out, launch = gpulab.to_device(np.zeros(4, np.float32)), module()["image"][1, 4]
    for array in (numbers(2, 3), gpulab.to_device(numbers(2, 8))):
        texture = gpulab.texture(array)
        assert launch.sanitize(texture, out) == []
        assert launch.time(texture, out).median > 0
        assert "image" in str(launch.profile(texture, out))
        assert "image" in str(launch.trace(texture, out))
    assert not gpulab.to_host(out).any()


def test_an_overrun_beside_a_texture_is_still_a_fault(backend):
    with pytest.raises(gpulab.KernelFault, match=r"out\[3\]"):
        module()["image"][1, 4](gpulab.texture(numbers(2, 3)), np.zeros(3, np.float32))


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([1.0], {}, "needs an array, not a list"),
        (np.zeros(3), {}, r"holds float64. Pass array.astype\(np.float32\)"),
        (np.zeros(3, np.int64), {}, r"astype\(np.int32\)"),
        (np.zeros(3, np.uint8), {"filter": "linear"}, "needs floats, and this array holds uint8"),
        (numbers(3), {"filter": "cubic"}, "one of 'point', 'linear', not 'cubic'"),
        (numbers(3), {"address": "wrap"}, "Pass normalized=True"),
        (numbers(3), {"normalized": "yes"}, "True or False"),
        (numbers(3, 3).T, {}, "np.ascontiguousarray"),
        (numbers(0), {}, r"shape \(0,\)"),
        (numbers(2, 2, 2, 3), {}, "Pad the last axis to 4"),
        (np.zeros(2, "f4,f4,f4"), {}, "1, 2 or 4 channels"),
        (numbers(131073), {"filter": "linear"}, "can have 131072 texels, and this array has 131073"),
        (numbers(65537, 3), {}, "Axis 0 of a 2-D texture can have 65536"),
    ],
)
def test_the_drivers_rules_are_checked_first(array, options, message):
    with pytest.raises(gpulab.LaunchError, match=message):
        gpulab.texture(array, **options)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("image", lambda: gpulab.texture(numbers(4)), r"must have shape \(height, width\)"),
        ("colours", lambda: gpulab.texture(numbers(2, 2, 3)), "pad the last axis to 4"),
        ("image", lambda: gpulab.texture(numbers(2, 2, dtype=np.uint8)), r"as floats.*astype\(np.float32\)"),
        ("fetch", lambda: gpulab.texture(numbers(4), "linear"), "never filters"),
        ("both", lambda: gpulab.texture(numbers(4)), "a parameter for each"),
        ("line", lambda: gpulab.texture(numbers(131073)), "Fold it into two axes"),
        ("image", lambda: numbers(2, 2), r"pass gpulab.texture\(t\)"),
    ],
)
def test_a_texture_must_suit_the_kernel(sim, name, make, message):
    with pytest.raises(gpulab.LaunchError, match=message):
        read(name, make())


def test_a_texture_is_not_a_pointer_or_a_pickle(sim):
    texture = gpulab.texture(numbers(4))
    with pytest.raises(gpulab.LaunchError, match=r"cannot take a texture. Pass the array itself"):
        module()["fetch"][1, 1](texture, texture)
    with pytest.raises(TypeError, match="Send its array"):
        pickle.dumps(texture)


def test_a_template_is_deduced_beside_a_texture(backend):
    assert read("typed", gpulab.texture(numbers(3, dtype=np.int32)), 1, dtype=np.int32) == [2]


def test_ptx_does_not_take_an_array_for_a_texture(sim):
    kernel = texture_cases.kernel_of(texture_cases.instruction_of(texture_cases.CASES[0]))
    with pytest.raises(gpulab.LaunchError, match=r"Pass gpulab.texture\(texture\)"):
        kernel[1, 1](numbers(4), np.zeros(4, np.uint32), np.zeros(4, np.uint32))


def test_a_number_that_is_no_texture_is_a_fault(sim):
    with pytest.raises(gpulab.KernelFault, match=r"gpulab\.texture") as caught:
        read("image", 0)
    assert (caught.value.kind, caught.value.line) == ("null", 8)


@pytest.mark.parametrize("width", [3, 8])
def test_a_texture_keeps_pytorchs_stream_and_graph(cupy, width):
    torch = pytest.importorskip("torch")
    array, out, launch = torch.zeros(2, width, device="cuda"), torch.zeros(3, device="cuda"), module()["image"][1, 3]
    launch(gpulab.texture(array), out)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        array += 1
        launch(gpulab.texture(array), out, check=False)
        assert out.tolist() == [1, 1, 1]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        array += 1
        launch(gpulab.texture(array), out, check=False)
    gc.collect()
    assert read("image", gpulab.texture(numbers(2, 3))) == [4, 5, 6, 6]  # This frees what is no longer needed.
    graph.replay()
    graph.replay()
    assert out.tolist() == [3, 3, 3]


def test_a_cubin_goes_by_the_arrays_shape(cupy):
    loaded, out = gpulab.load(module()._contents.first.program.cubin), np.zeros(4, np.float32)
    loaded["fetch"][1, 4](gpulab.texture(numbers(3)), out)
    assert out.tolist() == [1, 2, 3, 0]
    loaded["colours"][1, 1](gpulab.texture(numbers(2, 1, 4)), out)
    assert out.tolist() == [5, 6, 7, 8]


def test_textures_are_freed(cupy):
    from gpulab.backends import selection

    array, out = cupy.ones((3, 300, 300), np.float32), cupy.zeros(4, np.float32)
    for _ in range(200):
        module()["volume"][1, 4](gpulab.texture(array), out, check=False)
    cupy.cuda.Device().synchronize()
    module()["volume"][1, 4](gpulab.texture(array), out)
    assert len(selection.current().textures.retired) <= 1
    assert out.tolist() == [1, 1, 1, 1]


def test_cupys_texture_object_is_taken(cupy):
    from cupy.cuda import runtime, texture

    channels = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    line, image = cupy.asarray(numbers(4)), texture.CUDAarray(channels, 3, 2)
    image.copy_from(numbers(2, 3))
    resources = (
        texture.ResourceDescriptor(runtime.cudaResourceTypeLinear, arr=line, chDesc=channels, sizeInBytes=16),
        texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=image),
    )
    sampling = texture.TextureDescriptor((runtime.cudaAddressModeClamp,) * 2, runtime.cudaFilterModePoint)
    line, image = (texture.TextureObject(resource, sampling) for resource in resources)
    out = cupy.zeros(3, np.float32)
    for _ in range(2):
        module()["image"][1, 3](image, out)
        assert out.tolist() == [4, 5, 6]
        module()["scene"][1, 3]((1, image, line, out))
        assert out.tolist() == [5, 7, 9]
    assert read("fetch", pytest.importorskip("cuda.bindings.driver").CUtexObject(line.ptr)) == [1, 2, 3, 4]
    assert module()["fetch"][1, 3].time(line, out).median > 0
    with pytest.raises(gpulab.UnsupportedError, match=r"gpulab.texture\(array\)"):
        module()["image"][1, 3].sanitize(image, out)


def test_cuda_cores_texture_object_is_taken(cupy):
    core, textures = pytest.importorskip("cuda.core"), pytest.importorskip("cuda.core.texture")
    array, device = cupy.asarray(numbers(4)), core.Device()
    device.set_current()
    buffer = core.Buffer.from_handle(array.data.ptr, array.nbytes, owner=array)
    resource = textures.ResourceDescriptor.from_linear(buffer, format=np.dtype(np.float32), num_channels=1)
    with device.create_texture_object(resource=resource, options=textures.TextureObjectOptions()) as texture:
        assert read("fetch", texture) == [1, 2, 3, 4]
    with pytest.raises(gpulab.LaunchError, match="closed"):
        read("fetch", texture)
