import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
