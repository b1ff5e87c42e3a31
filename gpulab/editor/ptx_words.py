"""A few words on each modifier, operand and directive of PTX. `ptx/glossary.py` has the instructions."""

import re

from gpulab.ptx.forms import is_type
from gpulab.ptx.glossary import DETAILS, type_in_words


def _read(table: str) -> dict[str, str]:
    rows = (row.split(": ", 1) for row in table.strip().split("\n"))
    return {name: text for names, text in rows for name in names.split()}


# `setp.lo` comes before `lo`.
_MODIFIERS = DETAILS | _read("""
pred: true or false
tf32: a 32-bit float with 10 bits of fraction
e4m3 e5m2: an 8-bit float
e4m3x2 e5m2x2: a pair of 8-bit floats
global: in the GPU's main memory
shared shared::cta: in the block's shared memory
shared::cluster: in the shared memory of any block of the cluster
local: in this thread's local memory
const: in constant memory
param: a parameter of the kernel, or of a call
rn: rounded to nearest
rni: rounded to the nearest whole number, with ties to the even one
sat: a float is clamped to between 0 and 1, and an integer to its type's range
shr.s16 shr.s32 shr.s64: signed, so the sign bit fills the top
div.s16 div.s32 div.s64: signed, and rounded toward zero
mul24.lo mad24.lo: the lower 32 bits of the 48-bit product
mul24.hi mad24.hi: the upper 32 bits of the 48-bit product
rna: rounded to nearest, with ties away from zero
full: fast, and within 2 ulp for any operands
noftz: subnormals are kept
relu: a negative result becomes zero
satfinite: clamped to the largest finite value
NaN: NaN if either operand is
lo: the lower half of the product
hi: the upper half of the product
wide: the whole product, at twice the width
dp2a.lo: uses the lower two bytes of b
dp2a.hi: uses the upper two bytes of b
cc: sets the carry flag
eq: ==
ne: !=
lt: <
le: <=
gt: >
ge: >=
setp.lo set.lo: <, unsigned
setp.ls set.ls: <=, unsigned
setp.hi set.hi: >, unsigned
setp.hs set.hs: >=, unsigned
equ neu ltu leu gtu geu: also true if either operand is NaN
num: neither is NaN
nan: either is NaN
setp.and setp.or setp.xor set.and set.or set.xor: combined with one more predicate
nc: through the read-only cache
ca: cached in L1 and L2
cg: cached in L2 only
cs: streamed, and so evicted first
lu: used for the last time
cv: fetched again each time
wb: written back later
wt: written through to memory
L1::evict_first L2::evict_first: the cache drops it early
L1::evict_last L2::evict_last: the cache keeps it long
L1::evict_normal L2::evict_normal: the cache keeps it as usual
L1::evict_unchanged L2::evict_unchanged: its place in the cache stays as it is
L1::no_allocate: not kept in L1
L2::64B L2::128B L2::256B: also fetches this much into L2
L2::cache_hint: takes a policy from createpolicy as its last operand
weak: an ordinary access, with no order among threads
relaxed: indivisible, with no order among other accesses
acq_rel: accesses stay on their own side of it
sc: in one order that all threads agree on
mmio: reaches a device's register, exactly once
cta: among the threads of the block
cluster: among the threads of the cluster
gpu gl: among all threads on this GPU
sys: among all GPUs and the host
to: from a generic address
uni: all the warp's threads go the same way
vote.uni: the same in all lanes
sync: waits for the threads that take part
aligned: every thread of the warp runs this same instruction
arrive: does not wait
up: from a lower lane
down: from a higher lane
bfly: from the lane whose number is this one's XOR an operand
shfl.idx: from the lane with the given number
ballot: a bit for each lane
cas: compare and swap
exch: exchange
inc dec: counts, and wraps at the operand
row: row-major
col: column-major
trans: transposed
x1 x2 x4: the number of matrices
clamp: an amount beyond the width counts as the width
wrap: an amount is taken modulo the width
bulk: a whole range, moved by the copy engine
tensor: a tile of a tensor, by its tensor map
mbarrier::complete_tx::bytes: counts its bytes at an mbarrier when it is done
bulk_group: is waited for with cp.async.bulk.wait_group
expect_tx: the barrier also waits for this many bytes
parity: names the phase by its lowest bit
""")
OPERANDS = _read("""
mask: a bit for each lane that takes part; 0xffffffff is the whole warp
fns.mask: the bits to search
shfl.b: a lane's number, a distance or an XOR mask, as the mode says
clamp: the last lane to read from: 31 for a whole warp, but 0 with .up
number: which of the block's barriers, from 0 to 15
threads: how many threads take part, a multiple of 32; by default the whole block
policy: a cache policy, from createpolicy
table: the function's result for the inputs 0xF0, 0xCC and 0xAA
size: a number of bytes
read: the bytes to read, with zeros for the rest; or a predicate that makes all of them zero
pending: how many of the latest groups may still be under way
stride: the elements from one row or column to the next
mbarrier: a 64-bit barrier in shared memory
state: the barrier's phase, as an arrival gave it
parity: 0 or 1, the lowest bit of the phase to wait for
map: a tensor map, with the tile's coordinates in braces
texture surface: its handle, with the coordinates in braces
blocks: a bit for each block of the cluster that gets a copy
accumulate: whether to add to what the result held
scale_a scale_b: 1, or -1 to negate the matrix
wgmma.a: a descriptor of the matrix in shared memory, or registers in braces
wgmma.b: a descriptor of the matrix in shared memory
targets: the label of a .branchtargets list
results arguments: .param variables or registers, in round brackets
function: its name, or a register with its address
prototype: for a call by address, the label of a .callprototype
merged: with a selector on the result, the value that supplies the other bytes
""")
DIRECTIVES = _read("""
.reg: Declares registers: .reg .f32 %x, %y; or .reg .u32 %r<4>; for %r0 to %r3
.param: Declares a parameter, such as .param .u64 x. A kernel reads its own with ld.param
.shared: Declares memory that a block's threads share: .shared .align 4 .f32 tile[256];
.global: Declares a variable in the GPU's main memory, which lasts from launch to launch
.local: Declares memory of one thread, which can be indexed as registers cannot
.const: Declares a variable that kernels only read, through the constant cache
.entry: Defines a kernel: .entry name(.param .u64 x) { ... }
.func: Defines a function that kernels can call: .func (.reg .f32 result) name(.reg .f32 x) { ... }
.visible: Lets other modules use this name
.extern: Declares what is defined elsewhere. An .extern .shared array gets its size at launch
.weak: Lets another module's definition take the place of this one
.align: Puts the variable at a multiple of this many bytes. It comes before the type
.version: The version of PTX that the text is written in. gpulab supplies it if it is left out
.target: The architecture that the text is written for. gpulab supplies it if it is left out
.address_size: The bits in an address, always 64. gpulab supplies it if it is left out
.maxntid: The largest block that this kernel can be launched with
.reqntid: The one block shape that this kernel can be launched with
.minnctapersm: Keeps registers few enough for this many blocks on an SM
.maxnreg: The most registers that a thread may have
.reqnctapercluster: The one cluster shape that this kernel can be launched with
.pragma: A hint for the assembler, such as .pragma "nounroll";
.branchtargets: Lists the labels that a brx.idx can jump to
.callprototype: Gives the parameters of a function that is called by its address
""")


def modifier_meaning(opcode: str, word: str) -> str:
    if shape := re.fullmatch(r"m(\d+)n(\d+)k(\d+)", word):
        m, n, k = shape.groups()
        return f"{m}x{k} times {k}x{n}"
    return _MODIFIERS.get(f"{opcode}.{word}") or _MODIFIERS.get(word) or (type_in_words(word) if is_type(word) else "")
