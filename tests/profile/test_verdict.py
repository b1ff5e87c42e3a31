"""What a profile says of the limit, at sizes that the simulator can run."""

import math
import re

import numpy as np
import pytest

import gpulab
from gpulab.multiprocessor import Demand
from gpulab.tools.profile.limits import RESOURCES, Model
from gpulab.tools.profile.rates import h100
from gpulab.tools.profile.verdict import judge
from gpulab.tools.profile.work import CostSite, Workload
from tests.profile import pairs

pytestmark = pytest.mark.cuda_cpp
SMALL = 1 << 16
REMEDIES = {
    "norm": ("atomics", "atomicAdd(y, v * v)", "send one atomic"),
    "softplus": ("fp64 arithmetic", "tanh(log(", "expf for exp"),
    "median": ("local memory", "sorted[at] = sorted", "every index is a constant"),
    "transpose": ("the caches", "y[(blockIdx.x * 32 + threadIdx.x)", "neighbouring addresses"),
    "tile": ("shared memory", "tile[threadIdx.x][k]", "Pad the array"),
    "lookup": ("the caches", "curve[bytes", "shared or global memory"),
    "harmonics": ("the special function units", "__cosf(k", "recurrence"),
    "field": ("DRAM", "x[8 * i]", "Split a struct"),
    "branches": ("fp32 arithmetic", "case 1:", "the same work"),
}
"""Each fixed kernel follows the advice that its slow one gets."""


def profile_of(name, size=SMALL):
    launch, n = pairs.prepare(name, size)
    return launch.profile(*pairs.arrays(size), n)


def launch_of(body, grid, block=256):
    source = f"__global__ void k(float* x, float* y) {{ int i = blockIdx.x * blockDim.x + threadIdx.x;\n{body} }}"
    return gpulab.compile_cuda(source)["k"][grid, block]


@pytest.mark.nvrtc
@pytest.mark.parametrize("pair", REMEDIES)
def test_it_names_the_resource_its_line_and_a_remedy_that_lowers_the_bound(backend, pair):
    (resource, code, remedy), source = REMEDIES[pair], pairs.module().source.split("\n")
    slow, fixed = profile_of(f"{pair}_slow"), profile_of(f"{pair}_fixed")
    line = next(number for number, text in enumerate(source, 1) if code in text)
    _, found, rest = slow._verdict.sentence.lower().rpartition(
        resource.lower() + ("," if "no limit" in repr(slow).lower() else ":")
    )
    assert found and str(line) in rest and remedy.lower() in rest, slow._verdict.sentence
    assert max(fixed.limits.values()) < max(slow.limits.values())


def test_the_limit_is_the_longest_of_all_the_resources(backend):
    profile = profile_of("norm_slow")
    assert (
        tuple(profile.limits) == RESOURCES and profile.limit == max(profile.limits, key=profile.limits.get) == "atomics"
    )


def test_the_simulator_gives_an_h100s_bounds_and_no_time(sim):
    x = np.zeros(1 << 20, np.float32)
    profile = launch_of("y[i] = 2 * x[i];", 4096).profile(x, x.copy())
    assert profile.limits["dram"] == pytest.approx(2 * x.nbytes / 3.35e12, rel=0.05)
    for view in (repr(profile), profile._repr_html_()):
        assert "allows on an H100. Nothing was timed." in view and "measured" not in view


def test_a_gpu_sets_its_time_beside_the_bounds(cupy):
    x = cupy.zeros(1 << 24, "f")
    profile = launch_of("y[i] = 2 * x[i];", 1 << 16).profile(x, x.copy())
    assert (
        "  measured  " in repr(profile) and profile._verdict.measured > 0 and "Nothing was timed" not in repr(profile)
    )


def test_sectors_that_the_cache_serves_again_cost_nothing(backend):
    x = np.zeros(3 << 16, np.float32)
    whole = launch_of("y[i] = x[3 * i] + x[3 * i + 1] + x[3 * i + 2];", 256).profile(x, x.copy())
    part = launch_of("y[i] = x[3 * i];", 256).profile(x, x.copy())
    assert whole.findings == () and whole.totals["global_load_sectors"] == 3 * part.totals["global_load_sectors"]
    assert "uses 10.7 of each 32 bytes" in part.findings[0]


def test_few_blocks_are_the_limit_whatever_keeps_them_busy(backend):
    body = "float v = x[i], w = v + 1;\nfor (int k = 0; k < 64; k++) v = __sinf(v), w = __cosf(w); y[i] = v + w;"
    x = np.zeros(132 * 1024, np.float32)
    few, enough = (launch_of(body, blocks, 1024).profile(x, x.copy()) for blocks in (8, 132))
    assert (few.limit, enough.limit) == ("parallelism", "special") and "8 blocks leave" in repr(few)


def test_a_block_that_sends_one_atomic_is_told_to_be_fewer_and_that_helps(sim):
    def profile(grid, sum_first):
        reduce = "for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (!threadIdx.x)" if sum_first else ""
        body = f"float v = 0; for (; i < 1 << 18; i += gridDim.x * 32) v += x[i]; {reduce} atomicAdd(y, v);"
        return launch_of(body, grid, 32).profile(np.ones(1 << 18, "f"), np.zeros(1, "f"))

    naive, combined, fewer = profile(8192, False), profile(8192, True), profile(2048, True)
    assert "Combine each block's" in repr(naive) and "fewer blocks, with a grid-stride loop" in repr(combined)
    assert 2 * max(fewer.limits.values()) < max(combined.limits.values())


def test_collisions_within_a_warp_are_not_blamed_for_the_turns_between_warps(sim):
    x = np.random.default_rng(0).integers(0, 256, SMALL).astype("f")
    profile = launch_of("atomicAdd((int*)y + (int)x[i], 1);", 256).profile(x, np.zeros(256, "f"))
    assert profile.limit == "atomics" and not re.search(r"about \d\d% of the time", repr(profile))


def test_a_naive_matmul_in_square_blocks_is_told_to_reuse_values(sim):
    body = """int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y; float sum = 0;
    for (int k = 0; k < 128; k++) sum += x[row * 128 + k] * x[k * 128 + column];
    y[row * 128 + column] = sum;"""
    sentence = launch_of(body, (8, 8), (16, 16)).profile(*np.ones((2, 128 * 128), "f"))._verdict.sentence
    assert "reuses values in registers" in sentence and "scattered" not in sentence


def test_one_busy_thread_is_named(backend):
    body = "float v = x[i];\nfor (int k = 0; k < (i == 77 ? 3000 : 1); k++) v = v * v + k; y[i] = v;"
    x = np.zeros(1 << 16, np.float32)
    profile = launch_of(body, 256).profile(x, x.copy())
    assert profile.limit == "parallelism" and "one thread runs" in repr(profile)


@pytest.mark.nvrtc
def test_spills_are_local_traffic_or_said_to_be_left_out(backend):
    profile = profile_of("spills_slow", 1 << 14)
    assert "Showing SASS needs" in repr(profile) or "for spilled registers" in profile.findings[0]


def copying(size, blocks=1 << 12):
    work = Workload()
    work.add(CostSite(3, "global"), "dram_reads", size / 32)
    return Model(work, blocks, Demand(256), h100())


@pytest.mark.parametrize(
    ("slowdown", "opening"), [(1.2, "Limited by DRAM: it moves 1 GiB, at line 3"), (5, "No limit explains")]
)
def test_a_time_far_above_every_bound_is_said_to_be_unexplained(slowdown, opening):
    model = copying(1 << 30)
    assert judge(model, slowdown * model.limits["dram"], 32).sentence.startswith(opening)


def test_a_launch_of_microseconds_is_said_to_be_mostly_overhead():
    assert judge(copying(1 << 20, 64), 2.8e-6, 32).sentence.startswith("Most of its 2.80 µs is what any launch takes.")
    longer = copying(100 << 20)
    assert judge(longer, longer.limits["dram"] / 0.39, 32).sentence.startswith("Limited by DRAM")


def test_a_profile_of_no_threads_has_no_limit(sim):
    profile = gpulab.compile_cuda("__global__ void k() {}")["k"].forall(0).profile()
    assert profile.limit is None and not math.fsum(profile.limits.values()) and "Limited" not in repr(profile)


@pytest.mark.nvrtc
def test_a_loop_waits_for_each_load_only_if_the_next_address_needs_it(backend):
    x, loop = np.zeros(1 << 14, np.float32), "float sum = 0; int at = i;\nfor (int k = 0; k < gridDim.y * 256; k++)"
    bodies = "sum += x[at], at += 32;", "sum += x[at], at += 32 + (int)sum;"
    summing, chasing = (launch_of(f"{loop} {body} y[i] = sum;", 1, 32).profile(x, x.copy()) for body in bodies)
    assert 10 < chasing.limits["parallelism"] / summing.limits["parallelism"] < 20


@pytest.mark.parametrize(("n", "grid"), [(100, 4), (SMALL, 256)])
def test_short_threads_are_not_told_to_share_their_work(sim, n, grid):
    shown = repr(launch_of(f"if (i < {n}) y[i] = 2 * x[i];", grid).profile(*np.ones((2, SMALL), "f")))
    assert "larger input" in " ".join(shown.split()) and "Share" not in shown and "Spread" not in shown


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("term", "overlaps"), [("x[j]", True), ("expf(x[j])", True), ("tanhf(x[j])", False), ("x[(int)sum + j]", False)]
)
def test_loads_under_short_ifs_overlap_as_they_do_in_the_machine_code(sim, term, overlaps):
    def latency(items):
        body = f"""int n = y[0]; float sum = 0;
        _Pragma("unroll") for (int k = 0; k < {items}; k++) {{ int j = i + 32 * k; if (j < n) sum += {term}; }}
        y[i + 1] = sum;"""
        return launch_of(body, 1, 32).profile(np.zeros(1024, "f"), np.full(33, 1024, "f")).limits["parallelism"]

    assert (latency(16) < 3 * latency(1)) == overlaps
