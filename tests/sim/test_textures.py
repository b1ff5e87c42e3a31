"""Texture instructions give the bits that a GPU gave."""

import functools

import numpy as np
import pytest

import gpulab
from tests.sim import texture_cases
from tests.sim.texture_cases import CASES, Case


@functools.cache
def recorded():
    with np.load(texture_cases.RECORDING) as file:
        return dict(zip(file["names"].tolist(), file["results"].transpose(0, 2, 1), strict=True))


def difference(case, place):
    actual, wanted = texture_cases.run(case, place), recorded()[case.name]
    for thread in np.flatnonzero((actual != wanted).any(axis=1))[:1]:
        point = texture_cases.inputs_of(case)[1][thread, : case.axes]
        return f"{case.name} at {point}: {actual[thread]}, and the GPU had {wanted[thread]}"
    return None


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_reads_give_what_a_gpu_gave(backend, axes):
    # On a GPU, the recording's 2-D textures were copies, and these are mostly read in place.
    differences = (difference(case, gpulab.to_device) for case in CASES if case.axes == axes)
    assert [found for found in differences if found] == []


def test_a_texture_that_no_launch_could_match_with_its_reads_is_a_fault(sim):
    source = """.entry k(.param .u64 textures) {
        .reg .b64 t; .reg .f32 v<4>;
        ld.param.u64 t, [textures];
        ld.global.u64 t, [t];
        tex.1d.v4.f32.f32 {v0, v1, v2, v3}, [t, {0.5}];
        tex.2d.v4.f32.f32 {v0, v1, v2, v3}, [t, {0.5, 0.5}];
    }"""
    with pytest.raises(gpulab.KernelFault, match="read a 1-D texture in 2-D") as caught:
        gpulab.compile_ptx(source)["k"][1, 1]([gpulab.texture(np.zeros(3, np.float32))])
    assert caught.value.line == 6


def test_a_read_that_is_predicated_off_needs_no_texture(sim):
    instruction = texture_cases.instruction_of(Case("tex.1d.v4.f32.s32"))
    kernel = texture_cases.kernel_of(f"setp.ne.u64 resident, t, 0; @resident {instruction}")
    out = np.ones(4, np.uint32)
    kernel[1, 1](0, np.zeros(4, np.uint32), out)
    assert not out.any()
