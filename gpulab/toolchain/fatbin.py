"""The cubins and PTX inside a fatbin, and the choice among them."""

from __future__ import annotations

import ctypes
import struct
from typing import NamedTuple

from gpulab.errors import CompileError, UnsupportedError
from gpulab.toolchain import architectures

MAGIC = b"\x50\xed\x55\xba"
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000
_ONE_CHIP = 0x100000
_MAX_UNPACKED = 1 << 30
_DAMAGED = "This fatbin is truncated or damaged. Build it again with nvcc -fatbin."


class Member(NamedTuple):
    is_ptx: bool
    arch: str
    flags: int
    payload: bytes
    unpacked_size: int


def read_fatbin(data: bytes) -> list[Member]:
    members = []
    try:
        position, size = struct.unpack_from("<HQ", data, 6)
        end = position + size
        while position < end:
            kind, header, size, packed, arch, flags, unpacked = struct.unpack_from("<H2xIQI8xI8xQ8xQ", data, position)
            start, position = position + header, position + header + size
            if header < 64 or position > len(data) or unpacked > _MAX_UNPACKED:
                raise CompileError(_DAMAGED)
            if kind in (_PTX, _CUBIN):
                payload = data[start : start + (packed if flags & (_LZ4 | _ZSTD) else size)]
                name = f"sm_{arch}{'a' * bool(flags & _ONE_CHIP)}"
                members.append(Member(kind == _PTX, name, flags, payload, unpacked))
    except struct.error:
        raise CompileError(_DAMAGED) from None
    if not members:
        raise CompileError("This fatbin holds neither a cubin nor PTX. Build it without -dlto.")
    return members


def choose(members: list[Member], device: str) -> Member:
    """As the driver does: the newest cubin that runs, else the newest PTX that does, else the nearest."""

    def rank(member: Member) -> tuple[bool, bool, int, str]:
        portable = member.is_ptx or member.arch.endswith("a")
        runs = (architectures.ptx_runs_on if portable else architectures.cubin_runs_on)(member.arch, device)
        distance = abs(architectures.number(member.arch) - architectures.number(device))
        return runs, member.is_ptx != runs, -distance, member.arch

    return max(members, key=rank)


def unpack(member: Member) -> bytes:
    if not member.flags & (_LZ4 | _ZSTD):
        return member.payload
    # CUDA 12 compresses with LZ4 and CUDA 13 with Zstandard. Linux systems carry both libraries.
    name = "liblz4.so.1" if member.flags & _LZ4 else "libzstd.so.1"
    try:
        library = ctypes.CDLL(name)
    except OSError:
        raise UnsupportedError(
            f"This fatbin is compressed, and {name} is not installed. Build it with nvcc --no-compress."
        ) from None
    output = ctypes.create_string_buffer(member.unpacked_size)
    if member.flags & _LZ4:
        count = library.LZ4_decompress_safe(member.payload, output, len(member.payload), len(output))
    else:
        size = ctypes.c_size_t
        library.ZSTD_decompress.restype = size
        count = library.ZSTD_decompress(output, size(len(output)), member.payload, size(len(member.payload)))
    if not 0 < count <= len(output):
        raise CompileError(_DAMAGED)
    return output.raw[:count]
