"""`python -m tests.programs.record [FOLDER]` stores what each program in course/ prints on a GPU.

The outputs go beside the programs, or under FOLDER.
"""

import concurrent.futures
import contextlib
import io
import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import gpulab
from gpulab.programs.output import ProgramOutput
from tests.programs.test_course_programs import COURSE, PROGRAMS, run_line


def output_of(path):
    from IPython.core.interactiveshell import InteractiveShell

    gpulab.use("gpu")
    shell, pieces = InteractiveShell.instance(), []
    ProgramOutput.show = lambda _, text: pieces.append(text)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(shutil.copytree(path.parent, Path(folder, "copy"))),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        shell.run_cell("%load_ext gpulab")
        error = shell.run_cell(run_line(path)).error_in_exec
    if error:
        print(f"{path.relative_to(COURSE)}: {type(error).__name__}: {error}")
    return "".join(pieces)


if __name__ == "__main__":
    from tests.programs.record import output_of  # IPython replaces __main__, where a worker would look for it.

    home = Path(sys.argv[1]) if sys.argv[1:] else COURSE
    with concurrent.futures.ProcessPoolExecutor(min(os.cpu_count(), 16), multiprocessing.get_context("spawn")) as pool:
        for path, output in zip(PROGRAMS.values(), pool.map(output_of, PROGRAMS.values()), strict=True):
            (stored := home / path.relative_to(COURSE).with_suffix(".out")).parent.mkdir(parents=True, exist_ok=True)
            stored.write_text(output)
