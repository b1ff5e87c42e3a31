"""What runs in a submission's own process: its cells, with the instructor's exercises in place of its own."""

from __future__ import annotations

import base64
import contextlib
import copy
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from gpulab import exercises
from gpulab.backends import selection
from gpulab.errors import LaunchError, UnsupportedError
from gpulab.exercises.exercise import UNREPEATABLE, Exercise
from gpulab.exercises.failure import CheckFailed
from gpulab.exercises.grading.assignment import exercises_in, run_assignment
from gpulab.exercises.grading.notebook import code_cells
from gpulab.exercises.grading.shell import open_shell
from gpulab.exercises.task import Task
from gpulab.runtime import registry

T = TypeVar("T")
Tell = Callable[..., None]
_check = Exercise.check


def list_exercises(tell: Tell, assignment: Path) -> None:
    found = exercises_in(_load(assignment))
    warnings = [f"{name}: {UNREPEATABLE}" for name, exercise in found.items() if not exercise._is_repeatable()]
    tell("listed", names=list(found), warnings=warnings, place=selection.current().description)


def grade_notebook(tell: Tell, assignment: Path, notebook: Path, has_own_folder: bool, seed: int | None) -> None:
    cells, module = code_cells(notebook), _load(assignment)
    _copy_other_files(notebook.parent, has_own_folder)
    sys.path.insert(0, os.getcwd())
    shell = open_shell(os.path.abspath(".ipython"))
    marker = Marker(tell, exercises_in(module), shell.user_ns, seed)

    # The notebook gets copies, whether it imports the exercises or has lost the cells that make them.
    handed_out = {name: _copy_of(exercise) for name, exercise in marker.exercises.items()}
    text = "\n".join(cell.source for cell in cells)
    # Any other name is left free, since a cell does not bind a kernel over a variable.
    shell.user_ns.update({name: each for name, each in handed_out.items() if f"{name}.check(" in text})
    if sys.modules.get(module.__name__) is module:
        sys.modules[module.__name__] = handout = ModuleType(module.__name__)
        vars(handout).update(vars(module), **handed_out)
    _replace_check(marker.submit)

    for cell in cells:
        tell("cell", number=cell.number)
        result = shell.run_cell(cell.source, store_history=True, cell_id=str(cell.number))
        if not result.success and not cell.may_raise:
            error = result.error_before_exec or result.error_in_exec
            tell("raised", message=f"{type(error).__name__}: {error}")
    tell("cell", number=None)
    marker.mark_namesakes()


class Marker:
    """Checks a solution as soon as the notebook hands it in, since a later cell may replace its kernels, or hang."""

    def __init__(self, tell: Tell, own: Mapping[str, Exercise], namespace: Mapping[str, Any], seed: int | None) -> None:
        self.tell, self.exercises, self.namespace, self.seed = tell, own, namespace, seed
        self._marked: set[str] = set()

    def submit(self, exercise: Exercise, solution: Any = None, seed: object = None, *, kernel: Any = None) -> bool:
        """Stands in for `Exercise.check`. It never raises and is true, so that the rest of the cell runs."""
        modules = [vars(value) for value in self.namespace.values() if isinstance(value, ModuleType)]
        for name in self.exercises:
            if any(names.get(name) is exercise for names in (self.namespace, *modules)):
                self._mark(name, kernel if solution is None else solution)
        return True

    def mark_namesakes(self) -> None:
        """A notebook that never calls `check` can give its solution the exercise's name."""
        for name in self.exercises:
            kernels = [module[name] for module in registry.live() if name in module.kernels]
            # A cell does not bind a kernel over an imported exercise.
            solutions = list(filter(callable, [self.namespace.get(name), *reversed(kernels)]))
            if solutions and name not in self._marked:
                self._mark(name, solutions[0])

    def _mark(self, name: str, solution: Any) -> None:
        self._marked.add(name)
        self.tell("mark", name=name, cause="unfinished", message="The notebook was ended during this check.")
        shown: list[Any] = []
        exercises.show = shown.append
        try:
            cause, message = "passed", repr(_check(self.exercises[name], solution, self.seed))
        except CheckFailed as failure:
            cause, message = failure.cause or "wrong", str(failure)
        except LaunchError as error:
            cause, message = "call", str(error)
        except UnsupportedError as error:
            cause, message = "unsupported", str(error)
        except Exception as error:
            cause, message = "unchecked", f"The check itself raised {type(error).__name__}: {error}"
        picture = shown[0].parts[0] if shown else None
        drawn = picture and [base64.b64encode(picture.png).decode(), picture.width, picture.description]
        self.tell("mark", name=name, cause=cause, message=message, picture=drawn)


def _copy_of(exercise: Exercise) -> Exercise:
    made = copy.copy(exercise)
    made._budgets, made._sizes = dict(exercise._budgets), list(exercise._sizes)
    return made


def _replace_check(stand_in: Callable[..., bool]) -> None:
    Exercise.check = lambda *given, **named: stand_in(*given, **named)  # type: ignore[method-assign,assignment]


def _load(assignment: Path) -> ModuleType:
    """In the instructor's folder, and without the checks that the file makes of its own solutions."""
    _replace_check(lambda *_, **__: True)
    for name in ("wanted", "draw"):  # These call the instructor's functions, which may read files.
        setattr(Task, name, _in_folder(assignment.parent, getattr(Task, name)))
    return _in_folder(assignment.parent, run_assignment)(assignment)


def _in_folder(folder: Path, function: Callable[..., T]) -> Callable[..., T]:
    def call(*given: Any, **named: Any) -> T:
        with contextlib.chdir(folder):
            return function(*given, **named)

    return call


def _copy_other_files(folder: Path, is_own: bool) -> None:
    """Headers and data, into the temporary folder that the notebook runs in."""
    skipped = shutil.ignore_patterns("*.ipynb", ".*")
    for path in folder.iterdir():
        if skipped(folder, [path.name]):
            continue
        with contextlib.suppress(OSError):  # A file that cannot be read may be another student's.
            if path.is_file():
                shutil.copy(path, path.name)
            elif path.is_dir() and is_own:
                shutil.copytree(path, path.name, symlinks=True, ignore=skipped)
