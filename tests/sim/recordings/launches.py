"""The files that hold a GPU's results for whole launches.

Each is compressed with xz: a line of JSON that describes the entries, then their bytes.
"""

import functools
import json
import lzma
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Entry(NamedTuple):
    question: str
    """A digest of what was run, which shows when a case has changed since."""
    machine: str
    answer: bytes


@functools.cache
def read(suite, folder=FOLDER):
    path = folder / f"{suite}.xz"
    if not path.exists():
        return {}
    head, _, data = lzma.decompress(path.read_bytes()).partition(b"\n")
    return {
        name: Entry(question, machine, data[start:end])
        for name, (question, machine, start, end) in json.loads(head).items()
    }


def write(suite, entries, folder):
    head, data, starts = {}, bytearray(), {}
    for name, (question, machine, answer) in sorted(entries.items()):
        if answer not in starts:
            starts[answer] = len(data)
            data += answer
        head[name] = question, machine, starts[answer], starts[answer] + len(answer)
    (folder / f"{suite}.xz").write_bytes(lzma.compress(json.dumps(head).encode() + b"\n" + data, preset=9))


def answer(suite, name, question):
    entry = read(suite).get(name)
    remedy = "On a GPU, run `python -m tests.sim.recordings.record_launches --missing`."
    assert entry, f"{name} has no recording. {remedy}"
    assert entry.question == question, f"{name} has changed since it was recorded. {remedy}"
    return entry.answer
