"""Parse time for each byte as the source grows, for ordinary and for awkward text. Needs no GPU."""

import contextlib

from measuring import seconds

from gpulab.errors import CompileError
from gpulab.ptx.parser import parse

SOURCES = {
    "instructions": (".entry k() {\n", "    ld.global.f32 %f1, [%rd1+4];\n", "}"),
    "one long initializer": (".global .b8 t[] = {", "255, ", "0};"),
    "one long expression": (".global .u32 t = ", "1+", "1;"),
    "unclosed comments": ("", "/* ", ""),
    "unclosed strings": ("", '"\\', ""),
}


def attempt(text):
    with contextlib.suppress(CompileError):
        parse(text)


if __name__ == "__main__":
    print("\nParse time, in seconds for each MiB, at 0.25, 1 and 4 MiB")
    for name, (head, unit, tail) in SOURCES.items():
        texts = {size: head + unit * int(size * 2**20 / len(unit)) + tail for size in (0.25, 1, 4)}
        rates = [seconds(attempt, text) / size for size, text in texts.items()]
        print(f"  {name:<24}", *(f"{rate:7.3f}" for rate in rates), f"{rates[-1] / rates[0]:6.2f}x")
    for name, text in {"17 MiB": "ret;" * (17 << 18), "a million brackets": "{" * 1_000_000}.items():
        print(f"  refusing {name} takes {seconds(attempt, text) * 1e3:.1f} ms")
