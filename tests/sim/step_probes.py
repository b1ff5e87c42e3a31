"""The frame of the small kernels that try memory and control instructions.

Thread `%t` has a row of 64 bytes at `%in`, 128 at `%out`, 16 of shared memory at `%shared` and 16 of local at `%local`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.sim.draws import Draw, digest

TABLE = Draw("table").bits(512, dtype=np.uint8)
RECORD = TABLE[-32:].view("V32")[0]
DECLARATIONS = f"""
.const .align 16 .b8 table[512] = {{{", ".join(map(str, TABLE))}}};
.global .align 16 .u32 variable[4] = {{11, 22, 33, 44}};
.extern .shared .align 16 .b8 dynamic[];
.func (.param .align 16 .b8 result[16]) echo(.param .align 16 .b8 given[16]) {{
    .reg .b64 %low, %high;
    ld.param.v2.b64 {{%low, %high}}, [given]; st.param.v2.b64 [result], {{%low, %high}};
    ret;
}}
"""
NUMBERING = "mov.u32 %t, 0; " + " ".join(
    f"mov.u32 %r0, %n{index}.{axis}; mov.u32 %r1, %{index}.{axis}; mad.lo.u32 %t, %t, %r0, %r1;"
    for index in ("ctaid", "tid")
    for axis in "zyx"
)
FRAME = """(.param .u64 inputs, .param .u64 outputs, .param .align 16 .b8 record[32]) {
    .reg .b8 %b8_<24>; .reg .b16 %b16_<24>; .reg .b32 %b32_<24>; .reg .b64 %b64_<24>; .reg .b128 %b128_<3>;
    .reg .b32 %t, %r<8>; .reg .b64 %in, %out, %rows, %shared, %local, %const, %at, %d<4>; .reg .pred %p, %q;
    .shared .align 16 .b8 tile[4096];
    .local .align 16 .b8 own[16];
    {numbering}
    ld.param.u64 %in, [inputs]; cvta.to.global.u64 %in, %in; mad.wide.u32 %in, %t, 64, %in;
    ld.param.u64 %rows, [outputs]; cvta.to.global.u64 %rows, %rows; mad.wide.u32 %out, %t, 128, %rows;
    mov.u64 %shared, tile; mad.wide.u32 %shared, %t, 16, %shared; mov.u64 %local, own;
    mov.u64 %const, table; mad.wide.u32 %const, %t, 16, %const;
    ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in];
    st.shared.v4.b32 [%shared], {%r0, %r1, %r2, %r3}; st.local.v4.b32 [%local], {%r0, %r1, %r2, %r3};
"""


@dataclass(frozen=True)
class Probe:
    name: str
    body: str
    threads: int = 32
    functions: str = ""
    """What the body needs at module scope."""
    operands: Callable | None = None
    """Makes the input rows, where random bits will not do."""
    settle: Callable | None = None
    """Removes from the output rows, in place, what the specification leaves open."""
    grid: int | tuple[int, ...] = 1
    block: tuple[int, ...] | None = None

    @property
    def symbol(self):
        return f"probe_{digest(self.name)}"

    @property
    def source(self):
        frame = FRAME.replace("{numbering}", NUMBERING if self.block else "mov.u32 %t, %tid.x;")
        return f"{self.functions}\n.entry {self.symbol}{frame}{self.body}\n    ret;\n}}\n"

    def inputs(self):
        return self.operands() if self.operands else Draw("rows").bits(self.threads, 64, dtype=np.uint8)

    def question(self):
        return digest(DECLARATIONS, self.source, self.inputs(), str((self.grid, self.block)))

    def run(self, module):
        outputs = np.zeros((self.threads, 128), np.uint8)
        module[self.symbol].configure(self.grid, self.block or self.threads, shared=48)(self.inputs(), outputs, RECORD)
        return outputs
