"""The compile cache on disk. Whatever goes wrong with it is a miss, never an error.

An entry is written under a private name and renamed into place, so two processes never see half of one,
and it starts with a digest of its key and contents, so damage shows.
"""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

_FORMAT = 1
_DEFAULT_MEGABYTES = 256
_MAX_ENTRIES = 4096  # Keeps the scan in `_trim` short.
_ENTRY = re.compile(r"[0-9a-f]{64}\.gpulab.*")
_room: dict[Path, float] = {}
"""How much this process may add to a folder before it measures the folder again."""


def directory() -> Path:
    if chosen := os.environ.get("GPULAB_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "gpulab")


def _limit() -> float:
    try:
        return float(os.environ.get("GPULAB_CACHE_MB", _DEFAULT_MEGABYTES)) * 2**20
    except ValueError:
        return _DEFAULT_MEGABYTES * 2**20


def key(*inputs: object) -> str:
    return hashlib.sha256(repr((_FORMAT, inputs)).encode(errors="backslashreplace")).hexdigest()


def fetch(name: str) -> list[bytes] | None:
    path = directory() / f"{name}.gpulab"
    try:
        data = path.read_bytes()
    except OSError:
        return None
    digest, body = data[:32], data[32:]
    if hashlib.sha256(name.encode() + body).digest() != digest:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    parts, start = [], 0
    while start < len(body):
        end = start + 8 + int.from_bytes(body[start : start + 8], "little")
        parts.append(body[start + 8 : end])
        start = end
    return parts


def store(name: str, parts: Sequence[bytes]) -> None:
    body = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    folder, limit = directory(), _limit()
    if not len(body) < limit / 2:
        return
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(prefix=f"{name}.gpulab", dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(name.encode() + body).digest() + body)
            os.replace(temporary, folder / f"{name}.gpulab")
        except OSError:
            os.unlink(temporary)
        _account(folder, len(body) + 32, limit)


def keep_file(name: str, file_name: str, text: str) -> Path | None:
    """An entry that other programs open: a folder with one plain file. Return the file's path, if it is there."""
    folder, limit, data = directory(), _limit(), text.encode(errors="replace")
    if not len(data) < limit / 2:
        return None
    path = folder.absolute() / f"{name}.gpulab" / file_name
    with contextlib.suppress(OSError):
        if path.read_bytes() == data:
            os.utime(path.parent)
            return path
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent)
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
        _account(folder, len(data), limit)
    except OSError:
        return None
    return path


def _account(folder: Path, added: int, limit: float) -> None:
    _room[folder] = _room.get(folder, 0) - max(added, limit / _MAX_ENTRIES)
    if _room[folder] < 0:
        _trim(folder, limit * 7 / 8)
        _room[folder] = limit / 8


def _trim(folder: Path, budget: float) -> None:
    """Remove the entries that were used longest ago, and nothing that is not an entry."""
    entries = []
    for entry in os.scandir(folder):
        if _ENTRY.fullmatch(entry.name):
            with contextlib.suppress(OSError):
                is_folder = entry.is_dir(follow_symlinks=False)
                size = sum(file.stat().st_size for file in (os.scandir(entry) if is_folder else [entry]))
                entries.append((entry.stat().st_mtime_ns, size, entry.path, is_folder))
    least = budget / _MAX_ENTRIES
    for _, size, path, is_folder in sorted(entries, reverse=True):
        budget -= max(size, least)
        if budget < 0:
            with contextlib.suppress(OSError):
                (shutil.rmtree if is_folder else os.unlink)(path)
