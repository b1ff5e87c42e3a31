"""The cubins and PTX inside a fatbin, and the choice among them."""

from __future__ import annotations

import struct
from typing import NamedTuple

from gpulab.errors import CompileError
from gpulab.toolchain import architectures

MAGIC = b"\x50\xed\x55\xba"
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000
_ONE_CHIP, _LINUX_64 = 0x100000, 0x11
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
                name = f"sm_{arch}a" if flags & _ONE_CHIP else f"sm_{arch}"
                members.append(Member(kind == _PTX, name, flags, payload, unpacked))
    except struct.error:
        raise CompileError(_DAMAGED) from None
    if not members:
        raise CompileError("This fatbin holds neither a cubin nor PTX. Build it without -dlto.")
    return members


def holding(cubin: bytes, arch: str) -> bytes:
    """A fatbin of one member."""
    payload = cubin + bytes(-len(cubin) % 8)
    flags = _LINUX_64 | (_ONE_CHIP if arch.endswith("a") else 0)
    member = struct.pack("<2HIQ8x2HI8xQ16x", _CUBIN, 0x101, 64, len(payload), 8, 1, architectures.number(arch), flags)
    return MAGIC + struct.pack("<2HQ", 1, 16, len(member) + len(payload)) + member + payload


def choose(members: list[Member], device: str) -> Member:
    """As the driver does: the newest cubin that runs, else the newest PTX that does, else the nearest."""

    def rank(member: Member) -> tuple[bool, bool, int, str]:
        portable = member.is_ptx or member.arch.endswith("a")
        runs = (architectures.ptx_runs_on if portable else architectures.cubin_runs_on)(member.arch, device)
        distance = abs(architectures.number(member.arch) - architectures.number(device))
        return runs, member.is_ptx != runs, -distance, member.arch

    return max(members, key=rank)


def unpack(member: Member) -> bytes:
    """CUDA 12 compresses with LZ4, and CUDA 13 with Zstandard."""
    import cramjam

    try:
        if member.flags & _LZ4:
            return bytes(cramjam.lz4.decompress_block(member.payload, output_len=member.unpacked_size))
        if member.flags & _ZSTD:
            output = bytearray(member.unpacked_size)
            return bytes(output[: cramjam.zstd.decompress_into(member.payload, output)])
    except cramjam.DecompressionError:
        raise CompileError(_DAMAGED) from None
    return member.payload
