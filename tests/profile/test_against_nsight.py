"""The bounds against Nsight Compute's verdicts and times, from a recording. Run this file for the table."""

import itertools
import json

import pytest

from tests.profile import pairs
from tests.profile.record_verdicts import RECORDING, model_of

RECORDED = json.loads(RECORDING.read_text())
GROUPS = {
    "used for the model": [pair for pair in pairs.PAIRS if pair not in pairs.HELD_OUT],
    "held out": pairs.HELD_OUT,
}
H100, H200 = "NVIDIA H100 80GB HBM3", "NVIDIA H200"
DISAGREEMENTS = {
    # It says latency, since its busiest unit is at 43% to 60%. In the histogram, most of L1's traffic is atomics, but
    # DRAM is the busier.
    H100: {
        *("harmonics_fixed", "lookup_fixed", "field_fixed", "long_row_fixed", "softmax_slow", "search_fixed"),
        "histogram_fixed",
    },
    H200: {
        *("harmonics_fixed", "field_fixed", "scatter_fixed", "compact_fixed", "polynomial_fixed"),
        *("search_fixed", "histogram_fixed"),
        # Starting the blocks is the longest bound, and it has no counter for that.
        *("softplus_fixed", "block_sums_fixed"),
    },
}
on_each_gpu = pytest.mark.parametrize("gpu", RECORDED["devices"])
LATENCY_BELOW = 60
"""Percent of peak. This is the threshold of Nsight Compute's own rule."""


def nsight_verdict(gpu, name):
    """Its Speed of Light rule chooses compute, memory or latency. Its tables then say which pipe, or which traffic."""
    seen = RECORDED[name]["nsight"][gpu]
    compute, memory = seen["compute"], seen["memory"]
    is_latency, is_memory = max(compute, memory) < LATENCY_BELOW, memory >= compute - 1  # L1 counts in both.
    if is_latency or is_memory:
        if 2 * (seen["local loads"] + seen["local stores"]) > seen["sectors"]:
            return "local"
        # An average over L2 hides one busy slice.
        if 2 * seen["l2 atomics"] > seen["busiest l2"] or 2 * seen["shared atomic wavefronts"] > seen["wavefronts"]:
            return "atomics"
    if is_latency:
        return "parallelism"
    if not is_memory:
        pipe = max(("fp32", "fp64", "tensor", "special", "logic", "constant"), key=seen.get)
        return {"logic": "issue", "constant": "cache"}.get(pipe, pipe)
    if seen["dram"] >= 0.8 * memory:
        return "dram"
    return "shared" if seen["l1"] >= 0.9 * memory and 2 * seen["shared wavefronts"] > seen["wavefronts"] else "cache"


def limits(gpu, name):
    return model_of(RECORDED[name], RECORDED["devices"][gpu]["attributes"]).limits


def limit(gpu, name):
    return max(limits(gpu, name).items(), key=lambda item: item[1])[0]


def bound(gpu, name):
    return max(limits(gpu, name).values())


def seconds(gpu, name):
    return RECORDED[name]["nsight"][gpu]["nanoseconds"] / 1e9


@on_each_gpu
def test_the_recording_has_every_kernel_and_every_resource(gpu):
    assert list(RECORDED)[1:] == pairs.NAMES
    assert {nsight_verdict(gpu, name) for name in pairs.NAMES} == limits(gpu, pairs.NAMES[0]).keys()


@on_each_gpu
def test_the_limit_is_nsight_computes_but_for_the_known_ones(gpu):
    assert {name for name in pairs.NAMES if limit(gpu, name) != nsight_verdict(gpu, name)} == DISAGREEMENTS[gpu]


@on_each_gpu
def test_no_bound_is_over_a_tenth_above_the_time(gpu):
    assert [name for name in pairs.NAMES if bound(gpu, name) > 1.1 * seconds(gpu, name)] == []


@on_each_gpu
def test_a_pair_that_differs_by_two_is_ranked_rightly(gpu):
    apart = [pair for pair in pairs.PAIRS if seconds(gpu, f"{pair}_slow") >= 2 * seconds(gpu, f"{pair}_fixed")]
    assert len(apart) > 30
    assert [pair for pair in apart if bound(gpu, f"{pair}_slow") <= bound(gpu, f"{pair}_fixed")] == []


if __name__ == "__main__":
    for gpu, group in itertools.product(RECORDED["devices"], GROUPS):
        print(f"\nKernels {group}, on {gpu}")
        for name in (f"{pair}_{kind}" for pair in GROUPS[group] for kind in ("slow", "fixed")):
            ours, theirs, time = limit(gpu, name), nsight_verdict(gpu, name), seconds(gpu, name)
            remark = "" if ours == theirs else f"Nsight Compute says {theirs}"
            print(f"  {name:<20}{time * 1e6:8.1f} us{bound(gpu, name) / time:6.2f}  {ours:<12}{remark}")
