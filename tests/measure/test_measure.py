"""`gpulab.measure` with no GPU, its errors, and what is remembered."""

import dataclasses
import pickle
import re

import pytest

import gpulab
from gpulab.backends import inventory
from gpulab.backends.specification import Specification
from gpulab.toolchain import assembler
from gpulab.tools.measure.operation import read_operation
from gpulab.tools.measure.recorded import recorded_device
from gpulab.tools.measure.remembered import remember, remembered
from tests.measure.documented import FMA_LATENCY, LOAD_LATENCIES, THROUGHPUTS
from tests.measure.record import FORMS
from tests.support import run_python


def test_the_simulator_shows_a_recording_and_says_so(sim):
    found = gpulab.measure()
    assert {place: found.latency[place] for place in LOAD_LATENCIES} == pytest.approx(LOAD_LATENCIES, rel=0.15)
    assert (
        found.bandwidth["shared"] > found.bandwidth["l2"] > found.bandwidth["dram"] > found.bandwidth["host_to_device"]
    )
    assert found.flops["tensor.f16"] > found.flops["f16"] > found.flops["f32"] > found.flops["f64"]
    for view in (repr(found), found._repr_html_()):
        assert all(words in view for words in ("NVIDIA H", "not measured here", "DRAM", "TFLOP/s", "Empty launch"))
    assert remembered(inventory.simulated()) is None


def test_the_recorded_instructions_agree_with_other_sources(sim):
    assert {name: gpulab.measure(name).throughput for name in THROUGHPUTS} == pytest.approx(THROUGHPUTS, rel=0.05)
    cost = gpulab.measure(" fma.f32.rn; ")
    assert cost.latency == pytest.approx(FMA_LATENCY, rel=0.15)
    assert re.search(r"recorded on an NVIDIA H.*4\.0 cycles.*FFMA", repr(cost), re.DOTALL)


def test_every_form_of_the_recording_script_is_recorded(sim):
    costs = [gpulab.measure(name) for name in FORMS]
    assert [cost._form for cost in costs if not (cost.latency >= 1 and 0 < cost.throughput < 129)] == []


@pytest.mark.nvdisasm
def test_an_unrecorded_form_has_its_sass_and_no_figures(sim):
    cost = gpulab.measure("fma.rz.f32")
    assert (cost.latency, cost.throughput) == (None, None)
    assert re.search(r"not measured.*FFMA\.RZ.*has recordings of fma\.rn\.f32", repr(cost), re.DOTALL)


def test_with_no_assembler_only_an_unrecorded_form_is_refused(sim, monkeypatch):
    monkeypatch.setattr(assembler, "version", lambda: None)
    assert "MUFU" in repr(gpulab.measure("div.rn.f32"))
    with pytest.raises(gpulab.UnsupportedError, match=r"no recording of it.*needs ptxas"):
        gpulab.measure("fma.rz.f32")


@pytest.mark.parametrize(
    ("name", "meant"),
    [("fma.f32", "fma.rn.f32"), ("mul.s32", "mul.lo.s32"), ("FFMA", "fma.rn.f32"), ("cvt.f32.s32", "cvt.rn.f32.s32")],
)
def test_a_wrong_name_gets_one_that_works(sim, name, meant):
    with pytest.raises(gpulab.CompileError, match=rf"Did you mean {meant}\?"):
        gpulab.measure(name)
    assert gpulab.measure(meant).latency


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("ld.global.f32", gpulab.UnsupportedError, "uses memory"),
        ("bra", gpulab.UnsupportedError, "writes no register"),
        ("activemask.b32", gpulab.UnsupportedError, "reads no register"),
        ("bar.red.popc.u32", gpulab.UnsupportedError, "waits for other warps"),
        ("shfl.idx.b32", gpulab.UnsupportedError, "Measure shfl.sync.idx.b32"),
        ("mov.b32", gpulab.UnsupportedError, "renames the register"),
        pytest.param("cvt.u32.u64", gpulab.UnsupportedError, "makes no instruction", marks=pytest.mark.nvdisasm),
        ("add.f32 %f1, %f2, %f3;", gpulab.CompileError, "no operands: add.f32"),
        ("", gpulab.CompileError, "not the name"),
        (print, TypeError, "use gpulab.time"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_reason(backend, name, error, message):
    with pytest.raises(error, match=message):
        gpulab.measure(name)


def test_results_survive_a_pickle(sim):
    for result in (gpulab.measure(), gpulab.measure("div.u64")):
        copy = pickle.loads(pickle.dumps(result))
        assert copy == result and copy._repr_html_() == result._repr_html_()


def test_each_gpu_is_remembered_for_another_process_that_loads_nothing_heavy(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE_DIR", str(tmp_path))
    remember(
        Specification("A", 0, {"MULTIPROCESSOR_COUNT": 4}, b"1"), dataclasses.replace(recorded_device(), clock=5.0)
    )
    output = run_python("""
        import sys
        from gpulab.backends.specification import Specification
        from gpulab.tools.measure.remembered import remembered
        same, other = (remembered(Specification("A", 1, {"MULTIPROCESSOR_COUNT": 4}, uuid)) for uuid in (b"1", b"2"))
        print(same.clock, other, "cupy" in sys.modules, "gpulab.tools.measure.rig" in sys.modules)
    """)
    assert output.split() == ["5.0", "None", "False", "False"]


def test_a_damaged_file_is_forgotten_and_a_cache_that_is_off_still_serves_this_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE_DIR", str(tmp_path))
    gpu, figures = Specification("B", 0, {"MULTIPROCESSOR_COUNT": 4}, b"1"), recorded_device()
    remember(gpu, figures)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert remembered(gpu) is None
    monkeypatch.setenv("GPULAB_CACHE_MB", "0")
    remember(gpu, figures)
    assert remembered(gpu) == figures


@pytest.mark.parametrize("opcode", ["mma", "wmma", "vshl", "ldmatrix", "tex", "setmaxnreg"])
def test_the_form_that_is_offered_for_a_bare_opcode_can_be_read(opcode):
    with pytest.raises(gpulab.CompileError) as caught:
        read_operation(opcode)
    offered = str(caught.value).split()[-1].removeprefix('gpulab.measure("').rstrip('").')
    assert str(read_operation(offered).form) == offered
