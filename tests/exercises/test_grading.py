"""`python -m gpulab grade`, on notebooks that are made here."""

import csv
import json
import random
import re
import signal
import subprocess
import sys
import time

import pytest

from gpulab.exercises.grading.results import as_text
from tests.exercises.support import INDEX
from tests.support import ROOT, environment

pytestmark = pytest.mark.cuda_cpp
HOMEWORK = """\
import gpulab
adding = gpulab.Exercise(lambda a, b: a + b, [100], lambda n: (-(-n // 32), 32), seconds=SECONDS)
total = gpulab.Exercise(lambda a: a.sum(), [40], initial=0)
"""
SET_UP = "%load_ext gpulab\n%matplotlib inline\nfrom homework import adding, total"
RIGHT = "if (i < n) out[i] = a[i] + b[i];"
GATHER = (
    f"%%cuda\n__global__ void gather(const float* a, float* out, int n) {{ {INDEX} if (i < n) atomicAdd(out, a[i]); }}"
)
SUM = "total.check(lambda a, out, n: gather.forall(n, 32)(a, out, n))"


def add(body=RIGHT, line="--run adding.check(add)", name="add"):
    return f"%%cuda {line}\n__global__ void {name}(float* a, float* b, float* out, int n) {{\n{INDEX}\n{body}\n}}"


def write(path, cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    path.write_text(cells if isinstance(cells, str) else json.dumps(notebook))


def command(*words, exercises="homework.py"):
    return [sys.executable, "-m", "gpulab", "grade", str(exercises), "in", *words]


def run(folder, *words, **named):
    return subprocess.run(command(*words, **named), cwd=folder, env=environment(), capture_output=True, text=True)


def hand_in(folder, submissions, seconds=20):
    (folder / "homework.py").write_text(HOMEWORK.replace("SECONDS", str(seconds)))
    for name, cells in submissions.items():
        write(folder / "in" / name, cells)


def scores(folder):
    with (folder / "grades" / "scores.csv").open(encoding="utf-8", newline="") as file:
        return {row["submission"]: row for row in csv.DictReader(file)}


def test_a_folder_is_graded_with_the_instructors_exercises(backend, tmp_path):
    easier = "import gpulab\nadding = gpulab.Exercise(lambda a, b: a, [1], lambda n: (1, 1))"
    hand_in(
        tmp_path,
        {
            "ada/work.ipynb": [SET_UP, add(), GATHER, SUM],
            "ada/.ipynb_checkpoints/work.ipynb": [],
            "=1+1.ipynb": [easier, add("a[i] = 0;"), "raise ValueError('<script>')", "import os; os._exit(3)"],
            "torn.ipynb": '{"cells": [',
        },
    )
    done = run(tmp_path)
    assert done.returncode == 0 and "no sandbox" in done.stdout, done.stderr
    rows = scores(tmp_path)
    assert {name: (row["score"], row["not passed"]) for name, row in rows.items()} == {
        "'=1+1.ipynb": ("0", "adding: fault; total: missing"),
        "ada/work.ipynb": ("2", ""),
        "torn.ipynb": ("0", "adding: missing; total: missing"),
    }
    assert "status 3, in cell 4" in rows["'=1+1.ipynb"]["trouble"] and "not a notebook" in rows["torn.ipynb"]["trouble"]
    page = (tmp_path / "grades" / "feedback" / "=1+1.html").read_text("utf-8")
    assert "past the end of a" in page and "&lt;script&gt;" in page and "<script>" not in page
    assert "2 of 2" in (tmp_path / "grades" / "feedback" / "ada" / "work.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=A1", "'=A1"), ("\t@x", "' @x"), ("-1", "'-1"), ("a;+b", "a;'+b"), ("a\r\n=b", "a  =b"), ("zoë-1", "zoë-1")],
)
def test_a_students_text_is_never_a_formula(text, cell):
    assert as_text(text) == cell


# By kind: the cells, the score, and words of the row.
KINDS = {
    "right": ([SET_UP, add(), GATHER, SUM], 2, ""),
    "namesakes": ([add(line="", name="adding"), GATHER, "def total(a, out, n): gather.forall(n)(a, out, n)"], 2, ""),
    "corrected": ([SET_UP, add(""), add()], 1, "total: missing"),
    "wrong": ([SET_UP, add("if (i < n) out[i] = a[i] - b[i];"), GATHER, SUM], 1, "adding: wrong"),
    "overrun": ([SET_UP, add("out[i] = a[i] + b[i];")], 0, "adding: fault"),
    "spoiler": ([SET_UP, add("if (i < n) out[i] = a[i] += b[i];")], 0, "adding: spoiled"),
    "dropper": ([SET_UP, add(f"if (blockIdx.x < gridDim.x - 1 || n % 32) {RIGHT}")], 0, "adding: wrong"),
    "typo": ([SET_UP, add("oops"), GATHER, SUM], 1, "adding: missing"),
    "no kernel": ([SET_UP, add(), "total.check(lambda a, out, n: out.fill(float(a.sum())))"], 1, "total: no_kernel"),
    "lenient": ([SET_UP, "adding._tolerance = 1e9", add("if (i < n) out[i] = 1;")], 0, "adding: wrong"),
    "no check": ([SET_UP, "type(adding).check = lambda *_: print('Passed')", add("")], 0, "adding: missing"),
    "asks": ([SET_UP, "input()", "exit()", "raise SystemExit", "print('x' * 10**7)", add()], 1, ""),
    "empty": ([], 0, "adding: missing"),
    "not JSON": ("\0PK", 0, "not a notebook"),
    "crash": ([SET_UP, add(), "import os; os.kill(os.getpid(), 9)", GATHER, SUM], 1, "crashed (Killed), in cell 3"),
}
GREEDY = "import time; x = b'x' * (1200 << 20); time.sleep(60)"
COSTLY = {
    "endless kernel": ([add("for (float x = 0; ; x += a[0]) out[i % n] = x;"), GATHER, SUM], 1, "adding: timeout"),
    "asleep": ([add(), "import time; time.sleep(600)"], 1, "stopped after 15 s, in cell 2"),
    "greedy": ([GREEDY], 0, "over 1 GiB of memory, in cell 1"),
    "greedy child": (
        [f"import subprocess, sys; subprocess.run([sys.executable, '-c', {GREEDY!r}], start_new_session=True)"],
        0,
        "of memory",
    ),
}


@pytest.mark.sweep
@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_100_submissions_each_get_the_score_that_they_were_made_for(sim, tmp_path):
    rng = random.Random(0)
    kinds = [*COSTLY.values(), *KINDS.values(), *rng.choices(list(KINDS.values()), k=100 - len(COSTLY) - len(KINDS))]
    rng.shuffle(kinds)
    made = {f"student {number:03}.ipynb": kind for number, kind in enumerate(kinds)}
    # With names of their own, no two students' kernels are the same to the compile cache.
    own = {
        name: cells if isinstance(cells, str) else [re.sub(r"\b(add|gather)\b", rf"\1_{name[8:11]}", c) for c in cells]
        for name, (cells, _, _) in made.items()
    }
    hand_in(tmp_path, own, seconds=2)
    done = run(tmp_path, "--seconds", "15", "--memory", "1024", "--jobs", "2", "--seed", "7")
    assert done.returncode == 0 and "Graded 100 notebooks" in done.stdout, done.stderr
    rows = scores(tmp_path)
    assert list(rows) == list(made) and len(list((tmp_path / "grades" / "feedback").iterdir())) == 100
    for name, (_, score, words) in made.items():
        row = rows[name]
        assert int(row["score"]) == score and words in row["not passed"] + row["trouble"], str(row)


@pytest.mark.sweep
def test_a_lesson_can_be_the_instructors_copy(sim, tmp_path):
    lesson = ROOT / "notebooks" / "07_reduction.ipynb"
    solved = re.findall(r"```\w+\n(.*?)\n```", (lesson.parent / "solutions" / "07_reduction.md").read_text(), re.DOTALL)
    hand_in(tmp_path, {"solved.ipynb": solved, "untouched.ipynb": lesson.read_text("utf-8")})
    assert run(tmp_path, exercises=lesson).returncode == 0
    assert [row["score"] for row in scores(tmp_path).values()] == ["3", "0"]
    assert "<img" in (tmp_path / "grades" / "feedback" / "untouched.html").read_text("utf-8")


@pytest.mark.sweep
def test_bad_input_is_explained_and_earlier_results_are_kept(sim, tmp_path):
    def refusal(**named):
        done = run(tmp_path, **named)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    assert "homework.py is not a file" in refusal()
    hand_in(tmp_path, {"notes.txt": "x"})
    assert "no .ipynb file" in refusal()
    write(tmp_path / "in" / "a.ipynb", [])
    write(tmp_path / "none.py", "x = 1"), write(tmp_path / "broken.py", "1 / 0")
    assert "has no exercise" in refusal(exercises="none.py") and "ZeroDivisionError" in refusal(exercises="broken.py")
    write(tmp_path / "grades" / "scores.csv", "mine")
    assert "--out" in refusal() and (tmp_path / "grades" / "scores.csv").read_text() == "mine"


@pytest.mark.sweep
def test_an_interrupted_run_keeps_the_scores_so_far(sim, tmp_path):
    started = tmp_path / "started"
    sleeper = f"import time; open({str(started)!r}, 'w').close(); time.sleep(60)"
    hand_in(tmp_path, {"a.ipynb": [add()], "b.ipynb": [sleeper]})
    with subprocess.Popen(command(), cwd=tmp_path, env=environment(), stdout=subprocess.PIPE, text=True) as grader:
        while not started.exists() and grader.poll() is None:
            time.sleep(0.05)
        grader.send_signal(signal.SIGTERM)
        assert "Graded 1 of 2 notebooks" in grader.communicate(timeout=20)[0]
    assert [row["score"] for row in scores(tmp_path).values()] == ["1"]


def test_an_exercise_may_read_a_file_and_a_kernel_may_have_its_name(sim, tmp_path):
    hand_in(tmp_path, {"ada.ipynb": [SET_UP, add(line="", name="adding")]})
    (tmp_path / "numbers.txt").write_text("1\n" * 100)
    reading = 'inputs=lambda n: [(n,), __import__("numpy").loadtxt("numbers.txt", "f")[:n]], seconds=20'
    (tmp_path / "homework.py").write_text(HOMEWORK.replace("seconds=SECONDS", reading))
    assert run(tmp_path).returncode == 0 and scores(tmp_path)["ada.ipynb"]["adding"] == "1"
