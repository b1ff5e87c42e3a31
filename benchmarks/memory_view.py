"""The time that `%cuda_memory` takes, report included, as the arrays grow tenfold. It uses the current device."""

import numpy as np
from measuring import interleaved, seconds, show

import gpulab
from gpulab.monitor.memory import memory_of

LAYOUTS = {
    "each in a variable": lambda arrays: {f"x{index}": array for index, array in enumerate(arrays)},
    "all in one list": lambda arrays: {"batches": arrays},
    "each with a view, in dicts": lambda arrays: {"rows": [{"whole": array, "part": array[1:]} for array in arrays]},
}


def view(namespace, count):
    memory = memory_of([namespace], release=False)
    assert len(memory.arrays) == count and memory._repr_html_() and repr(memory)


def main():
    print(gpulab.devices().current.name)
    arrays = [gpulab.to_device(np.zeros(16, np.float32)) for _ in range(10_000)]
    for title, lay_out in LAYOUTS.items():
        samplers = {
            f"{count:,} arrays": lambda _, count=count, space=lay_out(arrays[:count]): seconds(view, space, count)  # noqa: B008
            for count in (1000, 10_000)
        }
        show(f"%cuda_memory, {title}", interleaved(samplers, rounds=7, warm_up=1), "1,000 arrays", "ms")


if __name__ == "__main__":
    main()
