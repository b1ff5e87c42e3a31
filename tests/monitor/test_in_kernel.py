"""The dashboard's controls in a real kernel, with the messages that a front end sends while a cell runs."""

import ipykernel
import pytest

from tests.jupyter_kernels import start_kernel
from tests.support import environment

pytestmark = pytest.mark.skipif(ipykernel.version_info < (7, 1), reason="needs ipykernel 7.1")
SETUP = """
import os, time
from IPython.utils.capture import capture_output
%load_ext gpulab
%cuda_devices
dashboard = get_ipython().magics_manager.registry["MonitorMagics"].dashboard
events = []
get_ipython().events.register("post_execute", lambda: events.append(1))
print(dashboard.pause.model_id, dashboard.refresh.model_id)
"""
BUSY = """
events.clear()
print("started", flush=True)
with capture_output() as captured:
    while not os.path.exists("go"): time.sleep(0.02)
print(dashboard.pause.value, events, captured.outputs)
"""


@pytest.fixture
def client(tmp_path):
    variables = environment(GPULAB_BACKEND="sim", IPYTHONDIR=str(tmp_path))
    manager, client = start_kernel(env=variables, cwd=str(tmp_path))
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def messages_until(client, request, **content):
    """Up to the one that answers `request` with this content."""
    seen = [client.get_iopub_msg(timeout=120)]
    while seen[-1]["parent_header"].get("msg_id") != request or not content.items() <= seen[-1]["content"].items():
        seen.append(client.get_iopub_msg(timeout=120))
    return seen


def printed(client, request):
    seen = messages_until(client, request, execution_state="idle")
    return "".join(each["content"]["text"] for each in seen if each["msg_type"] == "stream")


def send(client, comm_id, data):
    message = client.session.msg("comm_msg", {"comm_id": comm_id, "data": data})
    client.shell_channel.send(message)
    return message["header"]["msg_id"]


def test_controls_answer_during_a_cell_and_leave_it_and_the_queue_behind_it_alone(client, tmp_path):
    pause, refresh = printed(client, client.execute(SETUP)).split()
    busy, queued = client.execute(BUSY), client.execute("dashboard.close(); print('queued')")
    messages_until(client, busy, name="stdout")
    for control, data, sign in (
        (pause, {"method": "update", "state": {"value": True}}, "Paused"),
        (refresh, {"method": "custom", "content": {"event": "click"}}, "gpulab-last-picture"),
    ):
        assert sign in str(messages_until(client, send(client, control, data), execution_state="idle"))
        messages_until(client, busy, execution_state="busy")
    (tmp_path / "go").touch()
    assert printed(client, busy) == "True [] []\n"
    assert printed(client, queued) == "queued\n"
    assert printed(client, client.execute("print('after closing')")) == "after closing\n"
