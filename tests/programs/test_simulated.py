"""A program's mistakes get a sentence and their line, with no GPU. GPULAB_COMPILER chooses who builds it."""

import _thread
import gc
import os
import threading
import warnings
from collections import Counter
from pathlib import Path

import pytest

import gpulab
from gpulab.programs.project import make_project
from gpulab.programs.simulated import grids, repeats
from gpulab.programs.simulated.building import build_simulated
from gpulab.programs.simulated.compilers import ClangCompiler, find_compiler
from gpulab.programs.simulated.running import run_simulated
from gpulab.programs.starting import Invocation
from gpulab.sim import heap
from gpulab.sim.run import run as simulate
from gpulab.sim.status import Status
from gpulab.toolchain.clang import find_clang

pytestmark = [
    pytest.mark.cuda_cpp,
    pytest.mark.skipif(not find_compiler(), reason="needs nvcc or clang"),
    pytest.mark.filterwarnings("error"),
]
MISTAKES = Path(__file__).with_name("mistakes.cu").read_text()
PLAIN_C = """#include <stdio.h>
__global__ void k(int* x) { *x = 7; }
int main() { int* x; cudaMallocManaged(&x, 4); k<<<1, 1>>>(x); cudaDeviceSynchronize(); printf("%d", *x); cudaFree(x); }"""


def line_of(name):
    rows = enumerate(MISTAKES.split("\n"), 1)
    return next(number for number, row in rows if name in row.partition("  // ")[2].split(", "))


D_X = rf"d_x \(cudaMalloc at line {MISTAKES.partition('cudaMalloc(')[0].count(chr(10)) + 1}\)"


def prepare(text, *options):
    project = make_project(text, 1, options, None)
    executable = build_simulated(project, find_compiler())

    def run(*arguments, profiles=False):
        run_simulated(executable, project.texts, Invocation(arguments, "", profiles), (shown := []).append)
        return shown

    return run


@pytest.fixture(scope="module")
def run():
    return prepare(MISTAKES)


@pytest.mark.parametrize(
    ("name", "error", "words", "printed"),
    [
        ("overrun", gpulab.KernelFault, rf"past the end of {D_X}.*element 100 of.*check its index.*launched at", ""),
        ("managed overrun", gpulab.KernelFault, r"past the end of shared \(cudaMallocManaged at", ""),
        ("unsigned index", gpulab.KernelFault, "outside every array", ""),
        ("host pointer", gpulab.KernelFault, "through a host pointer.*Argument 1", ""),
        ("null", gpulab.KernelFault, "null pointer", " 700"),
        ("misaligned", gpulab.KernelFault, "misaligned address", " 716"),
        ("assert", gpulab.KernelFault, "failed an assertion", " 710"),
        ("freed in a kernel", gpulab.KernelFault, rf"memory that was freed.*{D_X} was freed at line", ""),
        ("device pointer", gpulab.GpuLabError, rf"host used a device pointer.*{D_X}", ""),
        ("pointer inside the device", gpulab.GpuLabError, rf"host used a device pointer.*{D_X}", ""),
        ("freed on the host", gpulab.GpuLabError, r"host used memory that was freed.*shared \(", ""),
        ("far outside", gpulab.GpuLabError, "byte 4,194,304 of 400", ""),
        ("no host array", gpulab.GpuLabError, "cudaMemcpy crashed in the host's memory", ""),
        ("crash", gpulab.GpuLabError, "SIGSEGV", ""),
        ("stack", gpulab.GpuLabError, "SIGSEGV.*stack", ""),
        (
            "too long",
            gpulab.GpuLabError,
            rf"cudaErrorInvalidValue.*404 bytes in {D_X}, which has 400.*did not check",
            "",
        ),
        ("symbol too long", gpulab.GpuLabError, "20 bytes in table, which has 16", ""),
        ("reversed", gpulab.GpuLabError, "destination is on the host.*write cudaMemcpyDeviceToHost", ""),
        ("freed twice", gpulab.GpuLabError, rf"{D_X} was freed at line", ""),
        ("wrong free", gpulab.GpuLabError, "cudaFreeHost", ""),
        ("big block", gpulab.LaunchError, r"fill did not run.*2048.*Use more blocks\.\n.*cudaGetLastError", ""),
        ("much shared", gpulab.LaunchError, "50000 bytes.*cudaFuncSetAttribute", ""),
        ("dead stream", gpulab.LaunchError, "fill did not run.*stream was never created, or has been destroyed", ""),
        ("checked", gpulab.GpuLabError, "cudaMemset failed.*status 2", "invalid argument"),
        ("short host array", gpulab.GpuLabError, "writes 400 bytes in an array of 100", ""),
        ("short new array", gpulab.GpuLabError, "reads 400 bytes in an array of 396", ""),
        ("extra ampersand", gpulab.GpuLabError, "an & too many", ""),
        ("plain copy to symbol", gpulab.GpuLabError, "cudaMemcpyToSymbol", ""),
        ("symbol as argument", gpulab.KernelFault, "cudaGetSymbolAddress", ""),
        ("no dynamic shared", gpulab.KernelFault, "gave 0 bytes: see the third number in <<<", ""),
        ("host free", gpulab.GpuLabError, rf"{D_X} is freed with cudaFree", ""),
        ("no argument", gpulab.GpuLabError, "--args", ""),
        ("unknown call", gpulab.UnsupportedError, "does not have cudaMallocArray_of_the_future", ""),
        ("blas overrun", gpulab.GpuLabError, rf"cublasSaxpy would go outside x.*{D_X}", ""),
    ],
)
def test_a_mistake_is_an_error_at_its_line_after_the_output(run, capsys, name, error, words, printed):
    with pytest.raises(error, match=f"(?s){words}") as caught:
        run(name)
    assert str(caught.value).partition("\n")[0].endswith(f"at line {line_of(name)}")
    assert capsys.readouterr().out.endswith(f"begun{printed}\n")


@pytest.mark.parametrize(
    ("name", "category", "words", "printed"),
    [
        ("race", gpulab.RaceWarning, r"race on shared \(cudaMallocManaged", ""),
        ("never set", UserWarning, rf"nothing had written.*{D_X}", ""),
        ("partly set", UserWarning, rf"nothing had written.*{D_X}", ""),
        ("copied unset", UserWarning, rf"400 of these 400 bytes of {D_X}", " 0"),
        ("early managed", gpulab.RaceWarning, "before synchronising.*fill, launched at line", " 7"),
        ("early neighbour", gpulab.RaceWarning, "before synchronising.*fill, launched at line", " 0"),
        ("early write", gpulab.RaceWarning, "before synchronising.*fill, launched at line", " 100"),
        ("early blas", gpulab.RaceWarning, "before synchronising.*cublasSscal at line", " 0"),
        ("early pinned", gpulab.RaceWarning, r"pinned \(cudaMallocHost.*cudaMemcpyAsync at line", " 7"),
    ],
)
def test_what_a_gpu_may_get_away_with_is_a_warning(run, capsys, name, category, words, printed):
    with pytest.warns(category, match=f"(?s){words}") as caught:
        run(name)
    assert len(caught) == 1 and f"at line {line_of(name)}\n" in str(caught[0].message)
    assert capsys.readouterr().out.replace("\n", "") == f"begun{printed}"


@pytest.mark.parametrize(
    "way", ["waited", "elsewhere", "into a file", "by event", "by default stream", "in a callback"]
)
def test_each_way_of_waiting_is_enough(run, capsys, way):
    assert run(f"pinned, {way}") == [] and capsys.readouterr().out == "begun 7"


@pytest.mark.parametrize(
    ("name", "words", "printed"),
    [
        ("handled", "Warning: fill did not run", " cudaErrorInvalidValue"),
        ("swapped", "cudaMemcpy has the wrong direction", ""),
        ("tested", "Warning: cudaFree failed", " refused"),
        ("timed", "nothing of a GPU's speed", ""),
        ("leak", "That is 800 bytes in 2 allocations", ""),
        ("lost output", "cudaDeviceSynchronize() before the end", "hello"),
    ],
)
def test_the_end_has_notes_each_said_once(run, capsys, name, words, printed):
    (report,) = run(name)
    assert repr(report).count(words) == 1 and capsys.readouterr().out == f"begun{printed}\n"


def test_stop_ends_the_kernel_and_the_program_and_frees_its_memory(run, capsys):
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run("endless")
    with pytest.raises(ProcessLookupError):
        os.kill(int(capsys.readouterr().out.split()[1]), 0)
    gc.collect()
    assert not [each for each in heap.live_allocations() if each.address in heap.HOST_RANGE]


@pytest.mark.parametrize("name", ["registered", "reset"])
def test_a_kernel_reaches_registered_memory_and_a_reset_restores_variables(run, capsys, name):
    assert run(name) == [] and capsys.readouterr().out == "begun 7"


def test_the_hosts_overrun_of_managed_memory_shows_when_it_is_freed(run):
    with pytest.warns(UserWarning, match=r"host wrote past the end of shared \("):
        run("managed overrun by the host")


def test_a_call_that_the_headers_lack_is_unsupported():
    with pytest.raises(gpulab.UnsupportedError, match="does not have cublasOfTheFuture") as caught:
        prepare("#include <cublas_v2.h>\nint main() { cublasOfTheFuture(); }")
    assert caught.value.line == 2


def test_a_race_can_be_made_an_error(run):
    with warnings.catch_warnings(action="error"), pytest.raises(gpulab.RaceWarning):
        run("race")


def test_a_profile_counts_each_kernels_first_launch_and_changes_no_result(capsys):
    profiled = prepare("""#include <cstdio>
        __device__ int calls;
        __global__ void spread(float* x, int step) { x[threadIdx.x * step] += 1; atomicAdd(&calls, 1); }
        int main() { float* x; cudaMallocManaged(&x, 4096); spread<<<1, 32>>>(x, 8); spread<<<1, 32>>>(x, 1);
            int n; cudaMemcpyFromSymbol(&n, calls, 4); printf("%d %g\\n", n, x[0]); cudaFree(x); }""")
    (profile,) = profiled(profiles=True)
    assert capsys.readouterr().out == "64 2\n" and profile.lines[3]["global_store_sectors"] == 32
    assert profile.totals["distinct_bytes_written"] == 33 * 32 and profile.limit in profile.limits


def test_a_repeated_launch_is_simulated_again_only_when_its_data_has_changed(capsys, monkeypatch):
    launches = []
    monkeypatch.setattr(repeats, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(grids, "run", lambda kernel, job: launches.append(job.name) or simulate(kernel, job))
    (report,) = prepare("""#include <cstdio>
        __constant__ int scale = 1;
        __global__ void total(int* x, int* sum) { atomicAdd(sum, scale * x[threadIdx.x]); }
        __global__ void step(int* x) { x[threadIdx.x] += 1; }
        __global__ void say() { printf("."); }
        int main() { int *x, *sum, three = 3; cudaMallocManaged(&x, 16); cudaMallocManaged(&sum, 4);
            for (int i = 0; i < 5; i++) step<<<1, 4>>>(x), say<<<1, 1>>>();
            for (int i = 0; i < 12; i++) {
                cudaDeviceSynchronize(), *sum = 0;
                if (i == 4) x[3] = 6;
                if (i == 8) cudaMemcpyToSymbol(scale, &three, 4);
                total<<<1, 4>>>(x, sum), cudaDeviceSynchronize(), printf(" %d", *sum);
            }
            cudaDeviceReset(); }""")()
    assert capsys.readouterr().out == f".....{' 20' * 4}{' 21' * 4}{' 63' * 4}\n"
    assert Counter(launches) == {"step": 5, "say": 5, "total": 4} and "not simulated again" in repr(report)


def test_a_kernel_in_a_header_has_its_lines_and_a_stored_function_pointer_is_profiled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernels.cuh").write_text("""__device__ int twice(int x) { return 2 * x; }
        __device__ int (*chosen)(int);
        __global__ void apply(int* x, int at) { x[at] = chosen(at); }""")
    run = prepare("""#include "kernels.cuh"
        __global__ void choose() { chosen = twice; }
        int main(int count, char**) { int* x; cudaMalloc(&x, 8); choose<<<1, 1>>>(); apply<<<1, 1>>>(x, count); cudaFree(x); }""")
    assert run(profiles=True)[1].lines[3]["global_store_requests"] == 1
    with pytest.raises(gpulab.KernelFault, match=r"In kernels\.cuh, apply wrote past .* at line 3\n.*chosen\(at\)"):
        run("more")


def test_files_share_device_functions_and_variables_and_a_fault_names_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("parts.cu").write_text("""__device__ int count = 5;
        __device__ int twice(int x) { return 2 * x; }
        __global__ void bump(int* x, int at) { count++; x[at] = 0; }
        void launch(int* x, int at) { bump<<<1, 1>>>(x, at); }""")
    run = prepare(
        """#include <cstdio>
        extern __device__ int count; __device__ int twice(int); void launch(int*, int);
        __global__ void show() { printf("%d\\n", twice(count)); }
        int main() { int* x; cudaMalloc(&x, 4); launch(x, 0); show<<<1, 1>>>(); cudaDeviceSynchronize(); launch(x, 1); }""",
        "parts.cu",
    )
    with pytest.raises(gpulab.KernelFault, match=r"(?s)In parts\.cu, bump wrote past.*at line 3.*line 4 of parts\.cu"):
        run()
    assert capsys.readouterr().out == "12\n"


@pytest.mark.skipif(getattr(find_compiler(), "name", "") != "nvcc", reason="needs nvcc")
def test_kernels_launch_kernels_in_order_with_tail_launches_last(capsys):
    run = prepare(
        """#include <cstdio>
        struct Pair { char c; double d; };
        __global__ void say(char before, Pair p, short after) { printf("%d ", int(before + p.d + after)); }
        __global__ void down(int depth) {
            if (!depth) say<<<1, 1, 0, cudaStreamTailLaunch>>>(0, {0, 99}, 0);
            if (depth < 2) down<<<1, 1>>>(depth + 1);
            cudaStream_t own; cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
            say<<<1, 1, 0, own>>>(1, {0, 10.0 * depth}, 2);
            if (!depth) { say<<<1, 2000>>>(0, {}, 0); printf("%s: ", cudaGetErrorString(cudaGetLastError())); }
        }
        int main() { down<<<1, 1>>>(0); cudaDeviceSynchronize(); }""",
        "-rdc=true",
    )
    (report,) = run()
    assert capsys.readouterr().out == "invalid configuration argument: 23 13 3 99 \n"
    assert "say did not run (cudaErrorInvalidConfiguration), at line 9" in repr(report)


@pytest.mark.skipif(getattr(find_compiler(), "name", "") != "nvcc", reason="needs nvcc")
def test_a_launch_attribute_makes_clusters(capsys):
    run = prepare(
        """#include <cstdio>
        #include <cooperative_groups.h>
        __global__ void swap() {
            __shared__ int own;
            auto cluster = cooperative_groups::this_cluster();
            own = 10 + blockIdx.x;
            cluster.sync();
            printf("%d ", *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1));
            cluster.sync();
        }
        int main() {
            cudaLaunchAttribute pairs = {cudaLaunchAttributeClusterDimension};
            pairs.val.clusterDim = {2, 1, 1};
            for (unsigned blocks : {4, 3}) {
                cudaLaunchConfig_t how = {blocks, 1, 0, 0, &pairs, 1};
                int code = cudaLaunchKernelEx(&how, swap);
                cudaDeviceSynchronize();
                printf("%d ", code == cudaGetLastError() ? code : -1);
            }
        }"""
    )
    run()
    assert capsys.readouterr().out == "11 10 13 12 0 912 \n"


def test_the_errors_have_cudas_numbers_and_texts():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    for status in Status:
        code = getattr(runtime.cudaError_t, status.name)
        assert (int(code), runtime.cudaGetErrorString(code)[1].decode()) == (status, status.text)


@pytest.mark.sweep
@pytest.mark.skipif(not find_clang(), reason="needs clang")
@pytest.mark.parametrize(("target", "magic"), [("aarch64-macos", b"\xcf\xfa\xed\xfe"), ("x86_64-windows-gnu", b"MZ")])
@pytest.mark.parametrize(
    "text", [PLAIN_C, f"#include <iostream>\n{MISTAKES}\nint said = (std::cout << 1, 0);"], ids=["C", "C++"]
)
def test_a_program_and_the_runtime_build_for_another_system(target, magic, text):
    executable = build_simulated(make_project(text, 1, (), None), ClangCompiler(find_clang(), target))
    assert executable.data.startswith(magic) and b"GPULAB_CHANNEL" in executable.data and b".entry" in executable.data


def output_with_clang(text, capsys):
    project = make_project(text, 1, (), None)
    executable = build_simulated(project, ClangCompiler(find_clang()))
    run_simulated(executable, project.texts, Invocation((), "", False), [].append)
    return capsys.readouterr().out


@pytest.mark.sweep
@pytest.mark.skipif(not find_clang(), reason="needs clang")
def test_a_program_in_plain_c_does_not_wait_for_the_cpp_library_to_be_built(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path))
    assert output_with_clang(f"{PLAIN_C}// {tmp_path}", capsys).strip() == "7"
    assert any(tmp_path.iterdir()) and not any(tmp_path.rglob("libc++*"))


@pytest.mark.sweep
@pytest.mark.skipif(not find_clang(), reason="needs clang")
@pytest.mark.parametrize(
    "body",
    [
        "int* p = new int[2]{7}; int n = *p; delete[] p; return n;",
        "try { throw 7; } catch (int n) { return n; }",
        'static int n = atoi("7"); return n;',
        "struct A { virtual int f() { return 7; } } a; return a.f();",
        'return std::stoi("7");',
    ],
)
def test_each_part_of_cpp_that_needs_its_library_gets_it(body, capsys):
    text = f'#include <string>\nint seven() {{ {body} }}\nint main() {{ printf("%d", seven()); }}'
    assert output_with_clang(text, capsys).strip() == "7"
