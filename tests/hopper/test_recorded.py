"""The simulator against what a Hopper GPU gave. `python -m tests.hopper.test_recorded` records it again, in minutes."""

import functools
import hashlib
import json
import pathlib

import numpy as np
import pytest

import gpulab
from gpulab.sim.ops.fragments import shape_of
from tests.hopper import pipeline, wgmma_cases
from tests.hopper.frame import forms
from tests.hopper.test_forms import CASES

DIGESTS, SUMS = (pathlib.Path(__file__).with_name(name) for name in ("recorded.json", "recorded.npz"))


def digests():
    every = enumerate([*CASES, *wgmma_cases.every_shape()])
    return {
        f"{n} {case.name}": hashlib.sha256(b"".join(map(bytes, case.run(check=False)))).hexdigest()[:16]
        for n, case in every
    }


def inexact_product(form, signed=True):
    """Of factors with every bit in use."""
    case, random = wgmma_cases.product(form, 4), np.random.default_rng(0)
    bits, signs = random.integers(0x28, 0x42, case.tiles.shape, np.uint8), random.choice([0, 128], case.tiles.shape)
    # Only an element's last byte has its sign.
    size = {"f16": 2, "bf16": 2, "tf32": 4}.get(form.types[1], 1)
    signs[:, size - 1 :: size] *= signed
    data = case._replace(tiles=bits | signs.astype(np.uint8)).run(check=False)[1]
    return data[:, wgmma_cases.ACCUMULATORS_AT :].view({"f16": "f2", "f32": "f4"}[form.types[0]])


def inexact_gemm(signed=True):
    def draw(random, shape):
        numbers = random.standard_normal(shape)
        return numbers if signed else abs(numbers)

    launch, arguments, c, _ = pipeline.prepare(200, 140, 488, cluster=2, draw=draw)
    launch(*arguments, check=False)
    return c[::7]


INEXACT = {"gemm": inexact_gemm} | {
    ".".join(form.types): functools.partial(inexact_product, form)
    for form in forms("wgmma", having=["mma_async"], lacking=["s32"])
    if shape_of(form)[1] == 8
}


@pytest.mark.parametrize("name", [pytest.param("gemm", marks=pytest.mark.cuda_cpp), *list(INEXACT)[1:]])
def test_a_sum_is_within_the_documented_share_of_its_terms_magnitudes(sim, name):
    tolerance = 2.0**-9 if name.startswith("f16") else 2.0**-12 if name.endswith(("e4m3", "e5m2")) else 2.0**-21
    with np.load(SUMS) as recorded:
        error = abs(INEXACT[name]().astype("d") - recorded[name])
    assert (error <= tolerance * abs(INEXACT[name](signed=False).astype("d"))).all()


@pytest.mark.sweep
def test_every_form_gives_the_recorded_bits(sim):
    assert digests() == json.loads(DIGESTS.read_text())["digests"]


if __name__ == "__main__":
    gpulab.use("gpu")
    np.savez_compressed(SUMS, **{name: run() for name, run in INEXACT.items()})
    DIGESTS.write_text(json.dumps({"gpu": gpulab.devices()[0].name, "digests": digests()}, indent=0))
