import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("DMCMC_CACHE_DIR", str(Path(__file__).parents[1] / ".kernel_cache"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The tests already use every core.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Many tests start a process of their own.
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def never_exact(monkeypatch):
    """For tests of chains, on targets that `auto` would solve without any."""
    monkeypatch.setattr("dmcmc_cli.commands.sample.may_solve", lambda config: False)
