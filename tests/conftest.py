import os
import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import KEY, World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of third parties' recordings and lists, which is not part of the project."""
    folder = os.environ.get("CITEWELL_SAMPLES")
    if not folder:
        pytest.skip("CITEWELL_SAMPLES is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def private_environment(monkeypatch):
    """No test sees the developer's keys, store or proxy. The only key is a dummy, which no vendor's host is sent."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_PROXY")) or name == "CITEWELL_STORE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("CITEWELL_API_KEY", KEY)
    random.seed(0)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.close()
