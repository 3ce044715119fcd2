"""A Python file of the user's: run it, call it, and blame the right line when it fails."""

import copy
import hashlib
import linecache
import math
import random
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from types import ModuleType
from typing import Any

import numpy as np

from dmcmc_cli.errors import ModelError
from dmcmc_cli.files.source import Source

_seeding = threading.RLock()


def shown(state: Any) -> str:
    text = repr(state.tolist() if isinstance(state, np.ndarray | np.generic) else state)
    return text if len(text) <= 200 else text[:200] + "…"


@contextmanager
def _same_random_numbers() -> Iterator[None]:
    """Unseeded ones repeat, so that a worker, a resumed run and a sweep's cells get one model."""
    seeds = np.random.SeedSequence(0)

    def default_rng(seed: Any = None) -> np.random.Generator:
        return fresh(seeds.spawn(1)[0] if seed is None else seed)

    with _seeding:
        fresh, before = np.random.default_rng, (random.getstate(), np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        np.random.default_rng = default_rng
        try:
            yield
        finally:
            np.random.default_rng = fresh
            random.setstate(before[0])
            np.random.set_state(before[1])


class UserFile:
    """It is run from its text each time, so no cached bytecode can outlive an edit."""

    def __init__(self, source: Source, params: dict[str, Any]) -> None:
        self.source, self.params, self.name = source, params, source.name
        self.path = str(source.path or source.name)
        self.module = self._run()

    def _run(self) -> ModuleType:
        text = self.source.text()
        module = ModuleType(f"dmcmc_user_{hashlib.sha256(text.encode()).hexdigest()[:12]}")
        vars(module).update(__file__=self.path, params=copy.deepcopy(self.params))
        sys.modules[module.__name__] = module  # dataclasses and numba look modules up there
        linecache.cache[self.path] = (len(text), None, text.splitlines(True), self.path)
        beside = [str(self.source.path.parent)] if self.source.path else []
        sys.path.extend(folder for folder in beside if folder not in sys.path)
        try:
            with _same_random_numbers(), redirect_stdout(sys.stderr):
                exec(compile(text, self.path, "exec"), vars(module))
        except SyntaxError as error:
            raise ModelError(f"{self.name}, line {error.lineno}: {error.msg}.") from None
        except (Exception, SystemExit) as error:
            raise self.blame(error, "while the file was run") from None
        return module

    def has(self, name: str) -> bool:
        return name in vars(self.module)

    def get(self, name: str, example: str) -> Any:
        if not self.has(name):
            raise ModelError(f"{self.name}: it does not define `{name}`. Add {example}.")
        return vars(self.module)[name]

    def function(self, name: str) -> Callable[[Any], Any]:
        if not callable(function := self.get(name, f"`def {name}(x): …`")):
            raise ModelError(f"{self.name}: `{name}` must be a function.")
        return function

    def call(self, name: str, state: Any, convert: Callable[[Any], Any]) -> Any:
        """`convert` runs under the same guard, since a generator fails only when it is read."""
        try:
            return convert(vars(self.module)[name](state))
        except (Exception, SystemExit) as error:
            raise self.blame(error, f"in {name}({shown(state)})") from None

    def log_density(self, name: str, state: Any) -> float:
        value = self.call(name, state, as_number)
        if not value < math.inf:
            raise self.broken(name, f"{name}({shown(state)}) is {value}. It must be finite or -inf")
        return value

    def broken(self, name: str, message: str) -> ModelError:
        code = getattr(vars(self.module)[name], "__code__", None)
        return ModelError(
            f"{self.name}{f', line {code.co_firstlineno}' if code else ''}: {message}."
        )

    def blame(self, error: BaseException, when: str) -> ModelError:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == self.path]
        place = f", line {frames[-1].lineno} (`{frames[-1].line}`)" if frames else ""
        return ModelError(f"{self.name}{place}: {type(error).__name__}: {error}, {when}.")


def as_number(value: Any) -> float:
    if isinstance(value, np.ndarray) and value.size == 1:
        return float(value.item())
    if value is None or isinstance(value, np.ndarray | str):
        raise TypeError(f"it must return one number, not {shown(value)}")
    return float(value)
