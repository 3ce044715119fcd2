"""A Python file of the user's: run it, call it, and blame the right line when it fails."""

import copy
import hashlib
import importlib
import linecache
import math
import random
import re
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import ModelError, NotANumber
from dmcmc_cli.files.source import Source

_seeding = threading.RLock()
_folders: list[str] = []  # of models, which were added to the path
_helpers: list[str] = []  # modules that the last one imported from its own
_OUT_OF_DOMAIN = re.compile(r"math domain error|expected a .* input|expected a number")  # by `math`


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


@contextmanager
def _importing_beside(path: Path | None) -> Iterator[None]:
    """Modules beside a file are imported afresh for it. They may have changed since the last run,
    or another model's may have the same names."""
    if path is None:
        yield
        return
    while _helpers:
        sys.modules.pop(_helpers.pop(), None)
    if (folder := str(path.parent)) in _folders or folder not in sys.path:
        _folders[:] = dict.fromkeys([folder, *_folders])
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]
    importlib.invalidate_caches()
    before, usual = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # It would outlive an edit within the same second.
    try:
        yield
    finally:
        sys.dont_write_bytecode = usual
        for name in set(sys.modules) - before:
            source, top = getattr(sys.modules[name], "__file__", None), name.partition(".")[0]
            if source and Path(source).with_suffix("").is_relative_to(path.parent / top):
                _helpers.append(name)


class UserFile:
    """It is run from its text each time, so no cached bytecode can outlive an edit."""

    def __init__(self, source: Source, params: dict[str, Any]) -> None:
        self.source, self.params, self.name = source, params, source.name
        self.path = str(source.path or source.name)
        self.module = self._run()
        self.is_vectorized = vars(self.module).get("vectorized") is True

    def _run(self) -> ModuleType:
        text = self.source.text()
        module = ModuleType(f"dmcmc_user_{hashlib.sha256(text.encode()).hexdigest()[:12]}")
        vars(module).update(__file__=self.path, params=copy.deepcopy(self.params))
        sys.modules[module.__name__] = module  # dataclasses and numba look modules up there
        linecache.cache[self.path] = (len(text), None, text.splitlines(True), self.path)
        try:
            with (
                _same_random_numbers(),
                _importing_beside(self.source.path),
                redirect_stdout(sys.stderr),
            ):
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

    def call(self, name: str, state: Any, convert: Callable[[Any], Any], *rest: Any) -> Any:
        """`convert` runs under the same guard, since a generator fails only when it is read."""
        try:
            return convert(vars(self.module)[name](state, *rest))
        except (Exception, SystemExit) as error:
            raise self.blame(error, f"in {_written(name, state, *rest)}") from None

    def log_density(self, name: str, state: Any, *rest: Any) -> float:
        given = np.atleast_1d(state)[None] if self.is_vectorized else state
        value = self.call(name, given, as_number, *rest)
        if not value < math.inf:
            fault = f"{_written(name, state, *rest)} is {value}. It must be finite or -inf"
            raise NotANumber(str(self.broken(name, fault)))
        return value

    def log_densities(self, name: str, rows: Array, *rest: Any) -> Floats:
        """In one call to a vectorised file. It may change `rows`."""

        def as_numbers(value: Any) -> Floats:
            if (values := np.asarray(value, float)).shape not in ((len(rows),), (len(rows), 1)):
                raise ValueError(
                    f"with `vectorized = True` it must return a number for each of {len(rows)} "
                    f"rows, not an array of shape {values.shape}"
                )
            return values.ravel()

        values = self.call(name, rows, as_numbers, *rest)
        for row in np.flatnonzero(~(values < math.inf)):
            values[row] = self.log_density(name, rows[row], *rest)
        return values

    def require_separate_rows(self, name: str, rows: Array, *rest: Any) -> None:
        """A sum with no `axis` would give each row a share of the others."""
        alone = [self.log_density(name, row.copy(), *rest) for row in rows]
        together = self.log_densities(name, rows.copy(), *rest)
        for row in np.flatnonzero(~np.isclose(together, alone, rtol=1e-4, atol=1e-4))[:1]:
            raise self.broken(
                name,
                f"{name} gives {alone[row]:.6g} for {shown(rows[row])} alone, and "
                f"{together[row]:.6g} among other rows. Each row must be weighed by itself: look "
                "for a sum with no `axis`",
            )

    def observable_names(self, state: Any, *rest: Any) -> list[str]:
        names = self.call("observables", state, lambda found: list(map(str, found.keys())), *rest)
        for name in filter(is_reserved, names):
            raise self.broken("observables", f"the name {name!r} is reserved. Choose another")
        return names

    def observed(self, names: Sequence[str], state: Any, *rest: Any) -> list[float]:
        def in_order(values: dict[Any, Any]) -> list[float]:
            by_name = {str(name): float(value) for name, value in values.items()}
            if by_name.keys() != set(names) or not all(map(math.isfinite, by_name.values())):
                raise ValueError(f"it must give a finite number for each of {names}, not {values}")
            return [by_name[name] for name in names]

        return self.call("observables", state, in_order, *rest)

    def names(self, usual: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
        """The file's `names`, in place of the usual ones."""
        if not self.has("names"):
            return list(usual)
        try:
            names = [str(name) for name in np.array(list(vars(self.module)["names"]), object)]
        except TypeError, ValueError:
            names = []
        if len(names) != len(usual):
            raise ModelError(
                f"{self.name}: `names` must list a name for each of the {len(usual):,} variables. "
                "If it holds something else, call it something else."
            )
        counts = Counter([*names, *taken])
        for name in (name for name in names if is_reserved(name) or counts[name] > 1):
            raise ModelError(
                f"{self.name}: in `names`, {name!r} is reserved or used twice. Choose another."
            )
        return names

    def broken(self, name: str, message: str) -> ModelError:
        code = getattr(vars(self.module)[name], "__code__", None)
        return ModelError(
            f"{self.name}{f', line {code.co_firstlineno}' if code else ''}: {message}."
        )

    def blame(self, error: BaseException, when: str) -> ModelError:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == self.path]
        place = f", line {frames[-1].lineno} (`{frames[-1].line}`)" if frames else ""
        is_numeric = isinstance(
            error, ArithmeticError | np.linalg.LinAlgError
        ) or _OUT_OF_DOMAIN.match(str(error))
        kind = NotANumber if is_numeric else ModelError
        return kind(f"{self.name}{place}: {type(error).__name__}: {error}, {when}.")


def is_reserved(name: str) -> bool:
    return name in ("", "log_target", "chain", "draw", "step", "accepted") or name[0] == "_"


def _written(name: str, *arguments: Any) -> str:
    return f"{name}({', '.join(map(shown, arguments))})"


def as_number(value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    if hasattr(value, "__array__") or isinstance(value, list):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.size == 1:
        return float(value.item())
    if value is None or isinstance(value, np.ndarray | str):
        raise TypeError(f"it must return one number, not {shown(value)}")
    return float(value)
