import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpulab.toolchain import cache
from tests.support import SAXPY_CUDA, run_python

COMPILE = f"import gpulab; k = gpulab.compile_cuda({SAXPY_CUDA!r})['saxpy']; print(k.signature, k.registers)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("damage", [lambda d: d[:-1], lambda d: b"", lambda d: d[:-1] + b"?", lambda d: bytes(len(d))])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.store(key := cache.key("a"), [b"one", b"", b"three"])
    assert cache.fetch(key) == [b"one", b"", b"three"]
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fetch(key) is None


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.store(cache.key("a"), [b"a"])
    (path,) = folder.iterdir()
    path.rename(path.with_stem(cache.key("b")))
    assert cache.fetch(cache.key("b")) is None


def test_the_size_is_bounded_and_the_least_recently_used_goes(folder, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE_MB", "1")
    folder.mkdir()
    (folder / "notes.txt").write_text("not the cache's")
    for number in range(100):
        cache.store(cache.key(number), [bytes(50_000)])
        os.utime(folder / f"{cache.key(number)}.gpulab", (number, number))
        assert cache.fetch(cache.key(0))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 2**20
    assert [bool(cache.fetch(cache.key(number))) for number in (1, 99)] == [False, True]
    assert (folder / "notes.txt").exists()


@pytest.mark.nvrtc
def test_a_second_process_calls_no_compiler(folder):
    expected = run_python(COMPILE)
    disarm = "from gpulab.toolchain import nvrtc, assembler; nvrtc._compile = assembler._PtxasProcess.result = None; "
    assert run_python(disarm + COMPILE) == expected


@pytest.mark.nvrtc
def test_a_corrupt_or_unwritable_cache_changes_no_result(folder, tmp_path):
    expected = run_python(COMPILE)
    for path in filter(os.path.isfile, folder.rglob("*")):
        path.write_bytes(path.read_bytes()[:100])
    assert run_python(COMPILE) == expected
    (tmp_path / "file").touch()
    assert run_python(COMPILE, GPULAB_CACHE_DIR=str(tmp_path / "file" / "cache"), GPULAB_CACHE_MB="many") == expected


def test_processes_that_share_a_small_cache_see_only_whole_entries(folder):
    code = """
        from gpulab.toolchain import cache
        hits = 0
        for turn in range(600):
            key, parts = cache.key(turn % 7), [bytes([turn % 7]) * 200_000]
            cache.store(key, parts)
            found = cache.fetch(key)
            assert found in (None, parts)
            hits += bool(found)
        print(hits)
    """
    with ThreadPoolExecutor() as pool:
        assert all(int(hits) > 0 for hits in pool.map(lambda _: run_python(code, GPULAB_CACHE_MB="1"), range(3)))
