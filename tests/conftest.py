import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test workers share the cores, and results must not depend on a thread count.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout. Most clones lack it, and skip the tests that read it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("outside data is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit status, standard output and standard error."""
    from fedflight._cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
