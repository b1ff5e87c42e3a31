import re
import subprocess
from itertools import groupby

import pytest

import gpulab
from gpulab.editor import cuda
from gpulab.toolchain import locate
from gpulab.toolchain.cuda_names import CUDA_NAMES, arithmetic, cooperation, language, runtime

CELL = """\
#define TILE 16
#define AT(i, j) ((i) * TILE + (j))
namespace cg = cooperative_groups;
enum Mode { FAST, EXACT = 4 };
struct Particle { float3 position; float mass, charge; };
typedef float real;
__constant__ float weights[3] = {1, 2, 1};
// Squares a number.
__device__ float square(float value) { float inner = value; return inner * value; }
__global__ void earlier(float* hidden) { int gone = 0; }
template <typename Item, int COUNT>
__global__ void __launch_bounds__(256) move(Particle* particles, const float4* __restrict__ quads, Item total) {
    int row = threadIdx.y, column = min(1, 2);
    for (int over = 0; over < 3; over++) { int closed = over; }
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    cudaDeviceProp properties;
    for (int step = 0; step < 3; step++) {
        """


def at_mark(text):
    return text.replace("¦", ""), text.index("¦") if "¦" in text else len(text)


def offered(text):
    return [match.text for match in cuda.complete(*at_mark(text)).matches]


def explained(text):
    return cuda.explain(*at_mark(text))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("threadI", "threadIdx"),
        ("threadi", "threadIdx"),
        ("x = block", "blockIdx blockDim"),
        ("threadIdx.", "x y z"),
        ("gridDim . y", "y"),
        ("__sha", "__shared__"),
        ("__shfl_d", "__shfl_down_sync"),
        ("atomicCA", "atomicCAS atomicCAS_block atomicCAS_system"),
        ("make_float", "make_float2 make_float3 make_float4"),
        ("rsq", "rsqrtf rsqrt"),
        ("cudaMemcpyHostToD", "cudaMemcpyHostToDevice"),
        ("unsi", "unsigned"),
        ("cg::this_", "this_thread_block this_grid"),
        ("nvcuda::wmma::mma", "mma_sync"),
        ("using namespace nvcuda::wmma; mma", "mma_sync"),
        ("warp.shfl_d", "shfl_down"),
        ("properties.multi", "multiProcessorCount"),
        ("quads[AT(row, quads[0].x)].", "x y z w"),
        ("particles->", "position mass charge"),
        ("particles[row].position.", "x y z"),
        ("\n#pragma un", "unroll"),
        ("\n#inc", "include"),
        *((name[:-1], name) for name in "TILE EXACT Particle real weights square earlier Item COUNT".split()),
        *((name[:-1], name) for name in "particles quads total column step".split()),
        ("for (int last = 0; las", "last"),
        ("for (int last = 0; last < 3; last++) row += las", "last"),
        *((gone, "") for gone in "hidde gon inne valu ove close mas".split()),
        *((nothing, "") for nothing in ["1.", "2.0f", "unknown.", "row.", "square(1).", "std::"]),
        *((quiet, "") for quiet in ["// thr", "/* a\nthr", 'printf("thr', 'printf("a\\"thr', "'t", "/* thr¦ */"]),
        ("/* it's */ threadI", "threadIdx"),
        ('printf("//", threadI', "threadIdx"),
    ],
)
def test_tab_offers_what_can_stand_there(typed, expected):
    assert offered(CELL + typed) == expected.split()


def test_a_match_replaces_what_was_typed_of_it():
    assert cuda.complete("a = threadIdx.x + blockD; b", 24).start == 18
    start, (match,) = cuda.complete("#include <cub/c", 15)
    assert (start, match.text) == (10, "cub/cub.cuh")


def test_the_cells_own_names_come_first_with_their_types():
    assert cuda.complete(CELL + "qu", len(CELL) + 2).matches == [("quads", "param", "const float4* __restrict__")]
    assert offered(CELL + "s")[:2] == ["square", "step"]


def test_a_kernel_that_was_left_open_hides_nothing_from_the_next():
    broken = "__global__ void one(int* lost) { if (lost[0] { foo(1,\n__global__ void two(int* local) { lo"
    assert "local" in offered(broken)
    assert "lost" not in offered(broken)
    assert offered(broken[:-2] + "on") == ["one"]


@pytest.mark.parametrize(
    ("typed", "first_line"),
    [
        ("atomic¦Add(&x, 1);", "T atomicAdd("),
        ("¦atomicAdd", "T atomicAdd("),
        ("atomicAdd(", "T atomicAdd("),
        ("atomicAdd(&quads[row].x, (row + 1) * tot¦al);", "T atomicAdd("),
        ("atomicAdd(&x,\n sqrtf(2) + ", "T atomicAdd("),
        ("atomicAdd(&x, sqrtf(¦2));", "float sqrtf("),
        ("__syncthreads()", "void __syncthreads()"),
        ('printf("a ) ; %d¦", 1);', "int printf("),
        ("tex2D<float>(image, ", "T tex2D<T>("),
        ("threadIdx.x", "uint3 threadIdx"),
        ("__sha¦red__ float s[4];", "__shared__"),
        ("warp.shfl_down(", "T tile::shfl_down("),
        ("cg::this_grid(", "grid_group cooperative_groups::this_grid()"),
        ("earlier<<<min(1, 2), ", "kernel<<<grid, block"),
        ("earlier<<<1, 2>>>(", "__global__ void earlier(float* hidden)"),
        ("dim3 block(16, ", "struct dim3"),
        ("square(", "// Squares a number.\n__device__ float square(float value)\n\nFrom line 9."),
        ("TILE", "#define TILE 16"),
        ("int max = 3; row = max", "int max = 3;"),
    ],
)
def test_shift_tab_explains_the_name_or_the_call_around_it(typed, first_line):
    assert explained(CELL + typed).startswith(first_line)


@pytest.mark.parametrize("typed", ["", "unknown(", "sqrtf(2); ", "// atomicAdd", "if (", "particles->min"])
def test_shift_tab_is_silent_about_what_it_does_not_know(typed):
    assert explained(CELL + typed) is None


def test_help_has_the_operands_an_example_and_what_is_needed():
    said = explained("__reduce_add_sync(")
    assert all(part in said for part in ["  mask: ", "  value: ", "Example:\n", "Needs: sm_80 or later"])
    assert "#include <cuda_fp16.h>" in explained("__hadd2")


def test_every_place_in_a_cell_has_an_answer():
    for cursor in range(len(CELL) + 1):
        start, matches = cuda.complete(CELL, cursor)
        assert all(match.text.lower().startswith(CELL[start:cursor].lower()) for match in matches)
        assert cuda.explain(CELL, cursor) != ""


def test_each_name_is_listed_once_and_used_by_its_example():
    assert len(CUDA_NAMES) == sum(len(table.NAMES) for table in (language, cooperation, arithmetic, runtime))
    assert [name for name, each in CUDA_NAMES.items() if name.rpartition("::")[2] not in each.example] == []


def examples_in_one_file(names):
    """The text, and the lines of each example."""
    rows = [f"#include <{header}>" for header in sorted({each.header for each in names} - {""})]
    lines = {}
    for example, place in dict.fromkeys((each.example, each.place) for each in names):
        start = f"void example{len(rows)}(float* x, float* y, double* d, int* counts, unsigned* bits, int i, int n)"
        code = {
            "file": example,
            "host": f"{start} {{\n{example}\n}}",
            "kernel": f"__global__ {start} {{\n{example}\n}}",
        }
        first = len(rows) + 1
        rows += code[place].split("\n")
        lines[example] = range(first, len(rows) + 1)
    return "\n".join(rows), lines


def by_architecture():
    device = sorted((each for each in CUDA_NAMES.values() if each.place != "host"), key=lambda each: each.arch)
    return {arch: list(names) for arch, names in groupby(device, lambda each: each.arch)}


def known_architectures():
    return [arch for arch in (50, 52, 53, 60, 61, 70, 75, 80, 89, 90) if arch >= 75 or locate.cuda_major() == 12]


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", by_architecture())
def test_examples_compile_for_the_architecture_that_they_state(sim, arch):
    text, _ = examples_in_one_file(by_architecture()[arch])
    first = next(known for known in known_architectures() if known >= arch)
    assert ".entry" in gpulab.compile_cuda(text, arch=f"sm_{first}").ptx


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", [arch for arch in by_architecture() if arch])
def test_examples_are_refused_just_below_that(sim, arch):
    if not (earlier := [known for known in known_architectures() if known < arch]):
        pytest.skip("this NVRTC knows no earlier architecture")
    names = by_architecture()[arch]
    while names:
        text, lines = examples_in_one_file(names)
        with pytest.raises(gpulab.CompileError) as caught:
            gpulab.compile_cuda(text, arch=f"sm_{earlier[-1]}")
        refused = {caught.value.line, *map(int, re.findall(r"cell\.cu\((\d+)\): error", caught.value.log))}
        rest = [each for each in names if refused.isdisjoint(lines[each.example])]
        assert len(rest) < len(names), caught.value
        names = rest


def test_the_hosts_examples_compile(nvcc, tmp_path):
    text, _ = examples_in_one_file([each for each in CUDA_NAMES.values() if each.place == "host"])
    start = "#include <cstdio>\n__constant__ float weights[3];\n__global__ void scale(float* x, int n) {}\n"
    (tmp_path / "host.cu").write_text(start + text)
    done = subprocess.run([nvcc, "-w", "-ptx", "host.cu"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
