"""What a live dashboard costs: processor time, a launch loop's speed, memory over a day, and threads.

    python benchmarks/dashboard_cost.py [cpu] [launches] [day] [reruns]

The first two run in a real Jupyter kernel, with five full minutes in the charts, and need a GPU. The others use the
recorded GPU of the tests.
"""

import gc
import sys
import threading
import tracemalloc
from pathlib import Path

from jupyter_client.manager import start_new_kernel

HERE = Path(__file__).parent
SETUP = f"""
%load_ext gpulab
import sys, time, cupy, gpulab, numpy as np
sys.path.insert(0, {str(HERE)!r})
from measuring import SAXPY, hardware, show
gpulab.use("gpu")
%cuda_devices
magics = get_ipython().magics_manager.registry["MonitorMagics"]
dashboard, recorder = magics.dashboard, magics.recorder

# Level lines are cheaper to draw, so the five minutes are filled with lines that never are.
from dataclasses import replace
now, sample = recorder.history(0)[-1]
for age in range(1, 300):
    moving = ["utilisation", "memory_utilisation", "memory_used", "power", "temperature", "clock", "memory_clock"]
    values = dict.fromkeys(["pcie_to_device", "pcie_to_host"], age % 7 * 1e9)
    values = {{name: getattr(sample, name) * (age % 7 + 1) / 7 or age % 7 * 10 for name in moving}} | values
    recorder._samples[0].appendleft((now - age, replace(sample, **values)))
print(hardware())
"""
CPU = """
def share(seconds):
    start = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - start) / seconds

live, sent = share(6), len(dashboard.activity.value)
assert not dashboard.pause.value and time.time() - recorder.history(0)[-1][0] < 2
dashboard.pause.value = True
time.sleep(0.2)
paused = share(2)
dashboard.pause.value = False
print(f"\\nShare of one core: live {live:.2%}, paused {paused:.2%}. The charts are {sent / 1024:.0f} KiB.")
"""
LAUNCHES = """
launch, x, y = gpulab.compile_cuda(SAXPY)["saxpy"][1, 32], cupy.ones(32, "f"), cupy.ones(32, "f")

ticks, stamps = [], [time.perf_counter()]

def every_other_tick():
    ticks.append((time.perf_counter(), is_live := len(ticks) % 2))
    if is_live:
        dashboard.tick()

recorder.start(every_other_tick)
while stamps[-1] - stamps[0] < 29:
    for _ in range(100):
        launch(0.0, x, y, 32, check=False)
    stamps.append(time.perf_counter())
assert not dashboard.pause.value

def launches(start, end):
    return 100 * np.diff(np.interp([start, end], stamps, range(len(stamps))))[0]

inside = [(moment, is_live) for moment, is_live in ticks if stamps[0] + 0.2 < moment < stamps[-1] - 1]
groups = {name: [moment for moment, is_live in inside if is_live == live] for live, name in enumerate(["idle", "live"])}
whole = {name: [1 / launches(t, t + 1) for t in moments] for name, moments in groups.items()}
show("A launch, in the seconds with an idle and a live poller", {k: np.median(v) for k, v in whole.items()}, "idle")
print(f"  Idle seconds vary among themselves by {np.std(whole['idle']) / np.mean(whole['idle']):.1%}.")
# The machine's speed drifts less within half a second, so this is the finer measure. The idle ticks are its control.
print("Loop time lost to a tick, from the 200 ms after it against the 200 ms before")
for name, moments in groups.items():
    lost = np.median([0.2 * (1 - launches(t, t + 0.2) / launches(t - 0.2, t)) for t in moments])
    print(f"  {name:<44}{lost * 1e3:10.2f} ms{lost:9.2%} of each second")
"""
RERUNS = f"""
import sys, threading, ipywidgets
sys.path.insert(0, {str(HERE.parent)!r})
from tests.monitor.replay import Replay
Replay()
%load_ext gpulab
def counts():
    return sum(each.name == "gpulab-poller" for each in threading.enumerate()), len(ipywidgets.Widget.widgets)
%cuda_devices
first = counts()
for _ in range(99):
    %cuda_devices
print("\\nPollers and widgets: {{}} after one run of %cuda_devices, {{}} after 100".format(first, counts()))
"""


def in_kernel(*cells):
    def echo(message):
        content = message["content"]
        if message["msg_type"] == "error" or content.get("name") == "stdout":
            print(content.get("text") or "\n".join(content["traceback"]), end="", flush=True)

    manager, client = start_new_kernel()
    try:
        for cell in cells:
            if client.execute_interactive(cell, output_hook=echo, timeout=300)["content"]["status"] != "ok":
                sys.exit(1)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def day():
    """A sample every second and a cell every ten. Drawing keeps nothing, so it is done once a minute."""
    sys.path.insert(0, str(HERE.parent))
    from gpulab.monitor.recorder import Recorder
    from gpulab.widgets.devices import Dashboard
    from tests.monitor.replay import Replay

    gpu, second = Replay(frame=0), 0
    recorder = Recorder(clock=lambda: 1e9 + second)
    dashboard = Dashboard(recorder)
    recorder.start(lambda: None)
    tracemalloc.start()
    print("\nPython's heap over a simulated day")
    for second in range(1, 24 * 3600 + 1):
        gpu.frame = second
        if second % 10 == 0:
            recorder.cell_finished()
            recorder.cell_started(second // 10, f"step({second})")
        dashboard.tick() if second % 60 == 0 else recorder.sample(0)
        if second in (3600, 6 * 3600, 12 * 3600, 24 * 3600):
            gc.collect()
            print(f"  after {second // 3600:2} h{tracemalloc.get_traced_memory()[0] / 1024:10.0f} KiB")
    assert not dashboard.pause.value and threading.active_count() == 2
    dashboard.close()


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["cpu", "launches", "day", "reruns"]
    if cells := [code for name, code in (("cpu", CPU), ("launches", LAUNCHES)) if name in wanted]:
        in_kernel(SETUP, *cells)
    if "reruns" in wanted:
        in_kernel(RERUNS)
    if "day" in wanted:
        day()
