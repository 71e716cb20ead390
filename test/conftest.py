"""What every Python test can use."""

import os
from collections.abc import Generator

import pytest

from support.skips import is_expected
from support.tool import ROOT, TORCH_PYTHON, Graphc

# The Python package of this checkout, for the tests and for the programs that they start.
os.environ["GRAPHC_HOME"] = str(ROOT / "build")
os.environ["PYTHONPATH"] = f"{ROOT}/runtime/python:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
# The simulator refuses PTX whose rounding is left to ptxas.
os.environ.setdefault("GRAPHC_SIM_STRICT", "1")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", choices=["sim", "cuda"], default="sim", help="where kernels run")
    parser.addoption("--tier", choices=["quick", "slow", "all"], default="quick")
    parser.addoption(
        "--exhaustive", action="store_true", help="compile every ONNX case alone, for both targets"
    )
    parser.addoption("--update-golden", action="store_true", help="rewrite test/golden")


def pytest_itemcollected(item: pytest.Item) -> None:
    if "graphc" in getattr(item, "fixturenames", ()):
        item.add_marker("end_to_end")


def tiers_of(item: pytest.Item) -> set[str]:
    if item.get_closest_marker("slow"):
        return {"all", "slow"}
    if item.get_closest_marker("pytorch"):
        return {"all", "slow", "quick"} if TORCH_PYTHON else {"all", "slow"}
    return {"all", "quick"}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    tier = "all" if config.getoption("--exhaustive") else config.getoption("--tier")
    config.hook.pytest_deselected(items=[item for item in items if tier not in tiers_of(item)])
    items[:] = [item for item in items if tier in tiers_of(item)]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("pytorch") and not TORCH_PYTHON:
        pytest.fail("run ./dev test-slow, or set GRAPHC_TORCH_PYTHON", pytrace=False)


Report = pytest.TestReport | pytest.CollectReport


def failed_if_undeclared(report: Report) -> Report:
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        if not is_expected(reason.removeprefix("Skipped: ")):
            report.outcome = "failed"
            report.longrepr = f"test/support/skips.py does not expect this here: {reason}"
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, Report, Report]:
    return failed_if_undeclared((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, Report, Report]:
    return failed_if_undeclared((yield))


@pytest.fixture(scope="session")
def graphc(request: pytest.FixtureRequest) -> Graphc:
    return Graphc(device=request.config.getoption("--device"))


@pytest.fixture
def driver_only(monkeypatch: pytest.MonkeyPatch) -> None:
    """The programs that a test starts find the simulator as libcuda.so.1, and take it for a GPU."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(ROOT / "build/lib/driver-only"), prepend=":")
