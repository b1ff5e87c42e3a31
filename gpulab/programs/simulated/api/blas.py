"""cuBLAS's products of matrices and its calls on vectors, for real numbers, computed by NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.programs.simulated.api.copies import DEFAULT, Rows, copy
from gpulab.programs.simulated.memory import MemoryBlock
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.simulated.timeline import Stream, Work
from gpulab.sim.status import Refusal

_STATUSES = {"CUBLAS_STATUS_INVALID_VALUE": 7, "CUBLAS_STATUS_MAPPING_ERROR": 11}
_TYPES = {0: "f4", 1: "f8", 2: "f2", 3: "i1", 10: "i4"}
"""By `cudaDataType`."""
_COMPUTED_IN = _TYPES | {64: "f2", 68: "f4", 70: "f8", 72: "i4", 74: "f4", 75: "f4", 77: "f4"}
"""By `cublasComputeType_t`, or by the type that older programs give there."""


def _refuse(runtime: Runtime, reason: str, status: str = "CUBLAS_STATUS_INVALID_VALUE") -> int:
    name, place = runtime.request.name.removesuffix("_v2"), runtime.place()
    runtime.warn_once((name, place), place.tell(f"{name} failed with {status}", reason))
    return _STATUSES[status]


@dataclass
class Handle:
    stream: int = 0
    scalars_on_device: bool = False
    math_mode: int = 0


class _BlasCall:
    """One call. Matrices are in column-major order."""

    def __init__(self, runtime: Runtime, handle: int) -> None:
        self.runtime, self.name = runtime, runtime.request.name.removesuffix("_v2")
        try:
            self.handle = runtime.held(handle, Handle)
        except Refusal as refusal:
            raise runtime.error(f"{self.name} has a bad handle", refusal.reason, "Call cublasCreate first.") from None
        self.dtype = np.dtype({"D": "f8", "H": "f2"}.get(self.name.replace("cublasI", "cublas")[6].upper(), "f4"))
        self.stream: Stream = runtime.stream(self.handle.stream)
        self._last: tuple[MemoryBlock | None, int, int] = None, 0, 0

    def matrix(self, label: str, address: int, rows: int, columns: int, leading: int, step: int = 1) -> NDArray[Any]:
        size = self.dtype.itemsize
        span = ((columns - 1) * leading + (rows - 1) * abs(step) + 1) * size if rows and columns else 0
        try:
            if span and not self.runtime.memory.checked(address, span, "needs"):
                raise self.runtime.error(f"{self.name} was given a host pointer", f"{label} must be on the device.")
        except Refusal as refusal:
            raise self.runtime.error(f"{self.name} would go outside {label}", refusal.reason) from None
        if block := self.runtime.memory.find(address):
            self._last = block, address - block.address, address - block.address + span
        data = self.runtime.memory.read(address, span) if span else bytearray(size)
        view = np.ndarray((rows, columns), self.dtype, data, 0, (abs(step) * size, leading * size))
        return view[::-1] if step < 0 else view

    def vector(self, label: str, address: int, length: int, step: int) -> NDArray[Any]:
        return self.matrix(label, address, length, 1, 0, step)[:, 0]

    def scalar(self, label: str, address: int) -> NDArray[Any]:
        if self.handle.scalars_on_device:
            return self.vector(label, address, 1, 1)
        return self.runtime.channel.read(address, self.dtype.itemsize).view(self.dtype)

    def reduce(self, out: int, dtype: np.dtype[Any], compute: Callable[[], Any]) -> int:
        """A result on the host is waited for."""
        self.dtype = dtype
        if self.handle.scalars_on_device:
            result = self.scalar("result", out)
            return self.submit(lambda: np.copyto(result, compute()))
        self.runtime.synchronize(self.stream)
        self.runtime.give(out, dtype.char, compute())
        return 0

    def submit(self, work: Work) -> int:
        """The work writes the last array that was named."""
        (block, start, end), writer = self._last, f"{self.name}{self.runtime.place().at()}"

        def quietly() -> None:
            with np.errstate(all="ignore"):
                work()
            self.runtime.timeline.wrote(block, start, end, writer)

        self.runtime.timeline.submit(self.stream, quietly)
        return 0

    def update(self, out: NDArray[Any], product: Work, alpha: int, beta: int) -> int:
        """A `beta` of 0 leaves `out` unread, and an `alpha` of 0 the factors. `out` was named last."""
        last, scale, kept = self._last, self.scalar("alpha", alpha), self.scalar("beta", beta)
        self._last = last

        def work() -> None:
            np.copyto(out, (scale * product() if scale else 0) + (kept * out if kept else 0), "unsafe")

        return self.submit(work)


@call()
def cublasCreate_v2(runtime: Runtime, out: Word) -> None:
    runtime.give_handle(out, Handle())


@call()
def cublasDestroy_v2(runtime: Runtime, handle: Word) -> None:
    runtime.held(handle, Handle, destroy=True)
    runtime.synchronize()


@call()
def cublasSetStream_v2(runtime: Runtime, handle: Word, stream: Word) -> None:
    runtime.held(handle, Handle).stream = stream


@call()
def cublasSetPointerMode_v2(runtime: Runtime, handle: Word, mode: int) -> None:
    runtime.held(handle, Handle).scalars_on_device = bool(mode)


@call()
def cublasSetMathMode(runtime: Runtime, handle: Word, mode: int) -> None:
    """Every product is computed in full precision."""
    runtime.held(handle, Handle).math_mode = mode


@call()
def cublasGetMathMode(runtime: Runtime, handle: Word, out: Word) -> None:
    runtime.give(out, "i", runtime.held(handle, Handle).math_mode)


@call("cublasGetMatrix", "cublasSetMatrixAsync", "cublasGetMatrixAsync")
def cublasSetMatrix(
    runtime: Runtime, rows: int, columns: int, size: int, source: Word, lda: int, target: Word, ldb: int, stream: Word
) -> int:
    """Only the Async forms are given a stream."""
    if min(rows, columns) < 0 or min(size, lda, ldb) <= 0:
        return _refuse(runtime, "No count can be negative, and the sizes and steps must be above 0.")
    into, out_of = Rows(target, rows * size, columns, ldb * size), Rows(source, rows * size, columns, lda * size)
    try:
        copy(runtime, into, out_of, DEFAULT, stream if runtime.request.name.endswith("Async") else None)
    except Refusal as refusal:
        return _refuse(runtime, refusal.reason, "CUBLAS_STATUS_MAPPING_ERROR")
    return 0


@call("cublasGetVector", "cublasSetVectorAsync", "cublasGetVectorAsync")
def cublasSetVector(
    runtime: Runtime, n: int, size: int, source: Word, incx: int, target: Word, incy: int, stream: Word
) -> int:
    return cublasSetMatrix(runtime, 1, n, size, source, incx, target, incy, stream)


class _Matrix(NamedTuple):
    address: int
    leading: int
    dtype: np.dtype[Any]
    is_flipped: bool = False


def _gemm(this: _BlasCall, sizes: tuple[int, int, int], alpha: int, beta: int, *operands: _Matrix) -> int:
    (m, n, k), computed_in, views = sizes, this.dtype, []
    plain = (m, k), (k, n), (m, n)
    shapes = [shape[::-1] if each.is_flipped else shape for shape, each in zip(plain, operands, strict=True)]
    if min(sizes) < 0 or any(each.leading < shape[0] for shape, each in zip(shapes, operands, strict=True)):
        least = f"{shapes[0][0]}, {shapes[1][0]} and {m}"
        return _refuse(this.runtime, f"No size can be negative, and lda, ldb and ldc are at least {least}.")
    for label, (rows, columns), each in zip("ABC", shapes, operands, strict=True):
        this.dtype = each.dtype
        view = this.matrix(label, each.address, rows, columns, each.leading)
        views.append(view.T if each.is_flipped else view)
    left, right, out = views
    # NumPy is quick only with float32 and float64, and the second holds any sum of 32 bits exactly.
    this.dtype, wide = computed_in, "f4" if computed_in.kind == "f" and computed_in.itemsize <= 4 else "f8"
    return this.update(out, lambda: left.astype(wide, copy=False) @ right.astype(wide, copy=False), alpha, beta)


@call("cublasDgemm_v2", "cublasHgemm")
def cublasSgemm_v2(
    runtime: Runtime,
    handle: Word,
    flips_a: int,
    flips_b: int,
    m: int,
    n: int,
    k: int,
    alpha: Word,
    a: Word,
    lda: int,
    b: Word,
    ldb: int,
    beta: Word,
    c: Word,
    ldc: int,
) -> int:
    this = _BlasCall(runtime, handle)
    left, right = _Matrix(a, lda, this.dtype, bool(flips_a)), _Matrix(b, ldb, this.dtype, bool(flips_b))
    return _gemm(this, (m, n, k), alpha, beta, left, right, _Matrix(c, ldc, this.dtype))


@call()
def cublasGemmEx(
    runtime: Runtime,
    handle: Word,
    flips_a: int,
    flips_b: int,
    m: int,
    n: int,
    k: int,
    alpha: Word,
    a: Word,
    type_a: int,
    lda: int,
    b: Word,
    type_b: int,
    ldb: int,
    beta: Word,
    c: Word,
    type_c: int,
    ldc: int,
    computed_in: int,
) -> int:
    if not {type_a, type_b, type_c} <= _TYPES.keys() or computed_in not in _COMPUTED_IN:
        raise runtime.unsupported("cublasGemmEx for bfloat16, fp8 or complex numbers")
    this = _BlasCall(runtime, handle)
    this.dtype = np.dtype(_COMPUTED_IN[computed_in])
    left = _Matrix(a, lda, np.dtype(_TYPES[type_a]), bool(flips_a))
    right = _Matrix(b, ldb, np.dtype(_TYPES[type_b]), bool(flips_b))
    return _gemm(this, (m, n, k), alpha, beta, left, right, _Matrix(c, ldc, np.dtype(_TYPES[type_c])))


@call("cublasDgemv_v2")
def cublasSgemv_v2(
    runtime: Runtime,
    handle: Word,
    flips: int,
    m: int,
    n: int,
    alpha: Word,
    a: Word,
    lda: int,
    x: Word,
    incx: int,
    beta: Word,
    y: Word,
    incy: int,
) -> int:
    this = _BlasCall(runtime, handle)
    if min(m, n) < 0 or lda < m or not incx or not incy:
        return _refuse(runtime, f"No size can be negative and no step 0, and lda is at least {m}.")
    matrix = this.matrix("A", a, m, n, lda).T if flips else this.matrix("A", a, m, n, lda)
    vector = this.vector("x", x, matrix.shape[1], incx)
    return this.update(this.vector("y", y, matrix.shape[0], incy), lambda: matrix @ vector, alpha, beta)


@call("cublasDaxpy_v2")
def cublasSaxpy_v2(runtime: Runtime, handle: Word, n: int, alpha: Word, x: Word, incx: int, y: Word, incy: int) -> int:
    this, n = _BlasCall(runtime, handle), max(n, 0)
    scale, added, out = this.scalar("alpha", alpha), this.vector("x", x, n, incx), this.vector("y", y, n, incy)
    return this.submit(lambda: np.add(out, scale * added, out=out))


@call("cublasDdot_v2")
def cublasSdot_v2(runtime: Runtime, handle: Word, n: int, x: Word, incx: int, y: Word, incy: int, out: Word) -> int:
    this, n = _BlasCall(runtime, handle), max(n, 0)
    left, right = this.vector("x", x, n, incx), this.vector("y", y, n, incy)
    return this.reduce(out, this.dtype, lambda: left @ right)


def _counted(n: int, step: int) -> int:
    """A call on one vector takes none of it, if its step does not go forwards."""
    return max(n, 0) if step > 0 else 0


@call("cublasDscal_v2")
def cublasSscal_v2(runtime: Runtime, handle: Word, n: int, alpha: Word, x: Word, incx: int) -> int:
    this = _BlasCall(runtime, handle)
    scale, out = this.scalar("alpha", alpha), this.vector("x", x, _counted(n, incx), incx)
    return this.submit(lambda: np.multiply(out, scale, out=out))


@call("cublasDcopy_v2")
def cublasScopy_v2(runtime: Runtime, handle: Word, n: int, x: Word, incx: int, y: Word, incy: int) -> int:
    this, n = _BlasCall(runtime, handle), max(n, 0)
    source, out = this.vector("x", x, n, incx), this.vector("y", y, n, incy)
    return this.submit(lambda: np.copyto(out, source))


@call("cublasDasum_v2", "cublasSnrm2_v2", "cublasDnrm2_v2")
def cublasSasum_v2(runtime: Runtime, handle: Word, n: int, x: Word, incx: int, out: Word) -> int:
    this = _BlasCall(runtime, handle)
    values, order = this.vector("x", x, _counted(n, incx), incx), 1 if this.name.endswith("asum") else 2
    return this.reduce(out, this.dtype, lambda: np.linalg.norm(values.astype("f8"), order))


@call("cublasIdamax_v2")
def cublasIsamax_v2(runtime: Runtime, handle: Word, n: int, x: Word, incx: int, out: Word) -> int:
    """It counts from 1."""
    this = _BlasCall(runtime, handle)
    values = this.vector("x", x, _counted(n, incx), incx)
    return this.reduce(out, np.dtype("i4"), lambda: int(np.abs(values).argmax()) + 1 if values.size else 0)
