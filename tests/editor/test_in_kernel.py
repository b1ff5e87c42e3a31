"""Tab and Shift-Tab as any front end asks for them."""

import pytest

from tests.support import environment

jupyter_kernels = pytest.importorskip("tests.jupyter_kernels")


@pytest.fixture(scope="module")
def client():
    kernel, client = jupyter_kernels.start_kernel(env=environment(GPULAB_BACKEND="sim"))
    try:
        setup = "%load_ext gpulab\n%reload_ext gpulab\nsome_array = [1]"
        assert client.execute_interactive(setup, timeout=120)["content"]["status"] == "ok"
        yield client
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def completed(client, before, after=""):
    reply = client.complete(before + after, len(before), reply=True, timeout=120)["content"]
    return [(before + after)[: reply["cursor_start"]] + match for match in reply["matches"]]


def told(client, before, after=""):
    return client.inspect(before + after, len(before), reply=True, timeout=120)["content"]["data"].get("text/plain")


@pytest.mark.parametrize(
    ("typed", "endings"),
    [
        ("%%ptx\n// π ≈ 3\n.entry k() {\n  mov.u32 %r1, %ti", ["d.x", "d.y", "d.z"]),
        ("\n%%ptx -n m\nld.global.v2.f", ["32", "64"]),
        ("%%ptx\nmov.u32 some_", []),
        ("%%cuda\n__global__ void k() { int i = threadIdx.", ["x", "y", "z"]),
        ("%%time\n%%ptx\nld.gl", ["obal"]),
        ("%%writefile -a 'my file.ptx'\r\nld.gl", ["obal"]),
        ("%%writefile a.cuh\n__syncw", ["arp"]),
        ("%%writefile a.cu.py\nsome_a", ["rray"]),
        ("%%time\nsome_a", ["rray"]),
        ("%%ptx --no", ["-check"]),
        ("%%cuda -n m --ar", ["ch", "gs"]),
        ("%%cuda --arch sm_9", ["0", "0a"]),
        ("x = 1\n%cuda_modules --r", ["eset"]),
        ("%%ptx --run k[1, 1](some_a", ["rray"]),
        ("some_a", ["rray"]),
        ("# %%ptx\nsome_array.app", ["end"]),
    ],
)
def test_tab(client, typed, endings):
    assert completed(client, typed, "\n") == [typed + ending for ending in endings]


def test_tab_in_python_still_offers_magics(client):
    assert "%timeit" in completed(client, "%ti")


def test_shift_tab(client):
    assert "d = a * b + c" in told(client, "%%ptx\n  fm", "a.rn.f32 %f1, ")
    assert "__syncthreads" in told(client, "%%cuda\n  __syncth", "reads();")
    assert "check=False" in told(client, "%%ptx --no-ch", "eck\n")
    assert told(client, "%%ptx\n  some_array") is None
    assert "list" in told(client, "some_array")
