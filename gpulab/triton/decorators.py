"""What `@triton.heuristics` and `@triton.autotune` add to a call.

Their own `run` methods would launch through Triton, where the first fault loses the context.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from gpulab.backends import selection
from gpulab.errors import CompileError, KernelFault, LaunchError, UnsupportedError
from gpulab.triton.launches import Prepared, Preparer

Keywords = Mapping[str, Any]


class Purpose(Enum):
    LAUNCH = auto()
    MEASURE = auto()
    """It needs the fastest configuration, and must leave the arguments as they are."""
    SIMULATE = auto()
    READ = auto()
    """Nothing may run."""


class TritonCall(NamedTuple):
    grid: Any
    arguments: Sequence[Any]
    purpose: Purpose


class Decorated:
    """A `@triton.jit` function with whatever wraps it."""

    def __init__(self, outermost: Any) -> None:
        self._outermost = function = outermost
        self._tuners = []
        while isinstance(function, Autotuner | Heuristics):
            self._tuners += [function] if isinstance(function, Autotuner) else []
            function = function.fn
        if type(function).__name__ == "InterpretedFunction":
            raise UnsupportedError(
                "TRITON_INTERPRET=1 keeps Triton from compiling. Unset it and restart: gpulab needs no GPU without it."
            )
        if not isinstance(function, JITFunction):
            raise not_triton(function)
        if function.is_gluon():
            raise UnsupportedError("from_triton does not take Gluon. Give its PTX to gpulab.compile_ptx instead.")
        self.function = function
        self._preparer = Preparer(function)
        self._chosen: dict[object, Any] = {}
        self._launched: set[object] = set()

    @property
    def has_hooks(self) -> bool:
        """Whether a launch may do more than run the kernel."""
        in_configs = any(config.pre_hook for tuner in self._tuners for config in tuner.configs)
        resets = any(tuner.reset_to_zero or tuner.user_defined_pre_hook for tuner in self._tuners)
        return in_configs or resets or bool(self.function.pre_run_hooks)

    def prepare(self, call: TritonCall, keywords: Keywords) -> Prepared:
        return self._through(self._outermost, call, keywords)

    def _through(self, layer: Any, call: TritonCall, keywords: Keywords) -> Prepared:
        if layer is self.function:
            for hook in layer.pre_run_hooks if call.purpose is Purpose.LAUNCH else ():
                hook(*call.arguments, **keywords)
            return self._preparer.prepare(call.grid, call.arguments, keywords, call.purpose is Purpose.SIMULATE)
        by_position = dict(zip(layer.arg_names, call.arguments, strict=False))
        if isinstance(layer, Autotuner):
            return self._tuned(layer, call, by_position, keywords)
        keywords = dict(keywords)
        for name, heuristic in layer.values.items():
            keywords[name] = heuristic(by_position | keywords)
        return self._through(layer.fn, call, keywords)

    def _tuned(self, tuner: Any, call: TritonCall, by_position: dict[str, Any], keywords: Keywords) -> Prepared:
        named = {**by_position, **keywords}

        def configured(config: Any, purpose: Purpose) -> Prepared:
            settings = config.all_kwargs()
            if twice := ", ".join(name for name in settings if name in named):
                raise LaunchError(f"@triton.autotune chooses {twice} for {self.function.__name__}. Leave that out.")
            if config.pre_hook and purpose is not Purpose.READ:
                config.pre_hook(named | settings)
            return self._through(tuner.fn, call._replace(purpose=purpose), {**keywords, **settings})

        if len(tuner.configs) == 1:
            tuner.best_config = tuner.configs[0]
            return configured(tuner.configs[0], call.purpose)
        backend, key = selection.current(), _tuning_key(tuner, named)
        own_key = tuner, backend, key
        config = self._chosen.get(own_key) or (None if backend.is_simulated else tuner.cache.get(key))
        if config is None:
            tuner.nargs = by_position
            candidates = tuner.prune_configs(keywords)
            tuner.nargs = None
            if backend.is_simulated:
                config = self._chosen[own_key] = _first_that_fits(candidates, configured)
            elif call.purpose in (Purpose.LAUNCH, Purpose.MEASURE):
                config = self._chosen[own_key] = _fastest(candidates, configured)
            else:
                config = _first_that_fits(candidates, configured)
        if call.purpose is Purpose.LAUNCH and own_key not in self._launched and key not in tuner.cache:
            self._launched.add(own_key)
            _reset(tuner, named | config.all_kwargs())
        tuner.best_config = config
        return configured(config, call.purpose)


def not_triton(function: object) -> LaunchError:
    name = getattr(function, "__name__", None)
    given = f"{name}, which is a {type(function).__name__}" if name else f"a {type(function).__name__}"
    return LaunchError(f"from_triton takes a function under @triton.jit, with no [grid] after it, and got {given}.")


def _tuning_key(tuner: Any, named: Keywords) -> tuple[Any, ...]:
    """As Triton makes it, so that a choice that Triton has already made is found."""
    own = {name: value for name, value in named.items() if name in tuner.arg_names}
    types = (str(value.dtype) for value in own.values() if hasattr(value, "dtype"))
    return (*(own[name] for name in tuner.keys if name in own), *types)


def _reset(tuner: Any, named: Keywords) -> None:
    """Triton does this before the first launch for each key, and code may count on it."""
    if tuner.user_defined_pre_hook:
        tuner.pre_hook(named, reset_only=True)
    else:
        for name in tuner.reset_to_zero:
            named[name][...] = 0


def _first_that_fits(configs: Sequence[Any], configured: Callable[[Any, Purpose], Prepared]) -> Any:
    refusals = []
    for config in configs:
        try:
            _, launch, values = configured(config, Purpose.READ)
            launch._launcher.load(values)
            return config
        except (CompileError, LaunchError) as error:
            refusals.append(error)
    raise refusals[0]


def _fastest(configs: Sequence[Any], configured: Callable[[Any, Purpose], Prepared]) -> Any:
    """Each runs once with guards, and memory is put back after every run."""
    from gpulab.tools.timing import time_for_tuning

    timed, refusals = [], []
    for config in configs:
        try:
            _, launch, values = configured(config, Purpose.MEASURE)
            timed.append((time_for_tuning(launch._launcher, values), config))
        except (CompileError, LaunchError) as error:  # A static_assert, or more shared memory than there is.
            refusals.append(error)
        except KernelFault as fault:
            fault.args = (f"{fault}\nThis was while tuning, with {config}.",)
            raise
    if not timed:
        raise refusals[0]
    return min(timed, key=lambda pair: pair[0])[1]
