import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and several thread pools on the same cores are far slower than one thread each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Keeps `precision: auto` at float32, in kernels too, so that tests give the same numbers on every processor.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

# `make quick` leaves out the tests that are marked slow, and those whose id starts with one of these.
SLOW = (
    "app/test_browser",
    "app/test_wiring",
    "comparison/test_comparison.py::test_only_the_total_interval_covers",
    "docs/test_commands",
    "docs/test_pages.py::test_python_examples",
    "forecasting/test_forecast.py::test_forecasts_larger_runs",
    "forecasting/test_forecast.py::test_odd_tables",
    "forecasting/test_many_groups",
    "pilot/test_loop",
    "pilot/test_pilot",
    "planning/test_coherence",
    "planning/test_plan.py::test_adds_nothing",
    "planning/test_plan.py::test_matches_brute_force",
    "planning/test_plan.py::test_more_stops_paying",
    "planning/test_names_and_floors",
    "released/test_stored",
    "fixing/test_fix",
    "slices/test_slices.py::test_false",
    "shortcuts/",
    "runs/test_survival",
    "runs/test_sweep.py",
    "separability/test_separability.py::test_intervals_cover",
    "separability/test_separability.py::test_many_runs",
    "forecasting/test_validation.py::test_a_fresh_calibration",
    "table/test_named_groups.py::test_sixteen",
    "test_installed",
    "theory/test_finite.py::test_matches_scikit_learn",
)


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data that may not be redistributed."""
    folder = os.environ.get("SHIFTLENS_TEST_DATA")
    if not folder:
        pytest.skip("needs real data that the project cannot ship; set SHIFTLENS_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIFTLENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
