"""cuBLAS's `gemm`, `gemv`, `axpy` and `dot`, in single and double precision, computed by NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.programs.simulated.api.copies import DEFAULT, Rows, copy
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.simulated.timeline import Stream, Work
from gpulab.sim.status import Refusal

_STATUSES = {"CUBLAS_STATUS_INVALID_VALUE": 7, "CUBLAS_STATUS_MAPPING_ERROR": 11}


def _refuse(runtime: Runtime, reason: str, status: str = "CUBLAS_STATUS_INVALID_VALUE") -> int:
    name, place = runtime.request.name.removesuffix("_v2"), runtime.place()
    runtime.warn_once((name, place), place.tell(f"{name} failed with {status}", reason))
    return _STATUSES[status]


@dataclass
class Handle:
    stream: int = 0
    scalars_on_device: bool = False


class _BlasCall:
    """One call. Matrices are in column-major order."""

    def __init__(self, runtime: Runtime, handle: int) -> None:
        self.runtime, self.handle = runtime, runtime.held(handle, Handle)
        self.name = runtime.request.name.removesuffix("_v2")
        self.dtype = np.dtype("f8" if self.name.startswith("cublasD") else "f4")
        self.stream: Stream = runtime.stream(self.handle.stream)

    def matrix(self, label: str, address: int, rows: int, columns: int, leading: int, step: int = 1) -> NDArray[Any]:
        size = self.dtype.itemsize
        span = ((columns - 1) * leading + (rows - 1) * abs(step) + 1) * size if rows and columns else 0
        try:
            if span and not self.runtime.memory.checked(address, span, "needs"):
                raise self.runtime.error(f"{self.name} was given a host pointer", f"{label} must be on the device.")
        except Refusal as refusal:
            raise self.runtime.error(f"{self.name} would go outside {label}", refusal.reason) from None
        data = self.runtime.memory.read(address, span) if span else bytearray(size)
        view = np.ndarray((rows, columns), self.dtype, data, 0, (abs(step) * size, leading * size))
        return view[::-1] if step < 0 else view

    def vector(self, label: str, address: int, length: int, step: int) -> NDArray[Any]:
        return self.matrix(label, address, length, 1, 0, step)[:, 0]

    def scalar(self, label: str, address: int) -> NDArray[Any]:
        if self.handle.scalars_on_device:
            return self.vector(label, address, 1, 1)
        return self.runtime.channel.read(address, self.dtype.itemsize).view(self.dtype)

    def submit(self, work: Work) -> int:
        self.runtime.timeline.submit(self.stream, work)
        return 0

    def update(self, out: NDArray[Any], product: Work, alpha: int, beta: int) -> int:
        """A `beta` of 0 leaves `out` unread."""
        scale, kept = self.scalar("alpha", alpha), self.scalar("beta", beta)
        return self.submit(lambda: np.copyto(out, scale * product() + (kept * out if kept else 0)))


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


@call("cublasGetMatrix")
def cublasSetMatrix(
    runtime: Runtime, rows: int, columns: int, size: int, source: Word, lda: int, target: Word, ldb: int
) -> int:
    into, out_of = Rows(target, rows * size, columns, ldb * size), Rows(source, rows * size, columns, lda * size)
    try:
        copy(runtime, into, out_of, DEFAULT, None)
    except Refusal as refusal:
        return _refuse(runtime, refusal.reason, "CUBLAS_STATUS_MAPPING_ERROR")
    return 0


@call("cublasGetVector")
def cublasSetVector(runtime: Runtime, n: int, size: int, source: Word, incx: int, target: Word, incy: int) -> int:
    return cublasSetMatrix(runtime, 1, n, size, source, incx, target, incy)


@call("cublasDgemm_v2")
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
    this, shape_a, shape_b = _BlasCall(runtime, handle), (k, m) if flips_a else (m, k), (n, k) if flips_b else (k, n)
    if min(m, n, k) < 0 or lda < shape_a[0] or ldb < shape_b[0] or ldc < m:
        return _refuse(
            runtime, f"No size can be negative, and lda, ldb and ldc are at least {shape_a[0]}, {shape_b[0]} and {m}."
        )
    left, right = this.matrix("A", a, *shape_a, lda), this.matrix("B", b, *shape_b, ldb)
    left, right = left.T if flips_a else left, right.T if flips_b else right
    return this.update(this.matrix("C", c, m, n, ldc), lambda: left @ right, alpha, beta)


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
    if this.handle.scalars_on_device:
        result = this.scalar("result", out)
        return this.submit(lambda: np.copyto(result, left @ right))
    runtime.synchronize(this.stream)
    runtime.give(out, this.dtype.char, left @ right)
    return 0
