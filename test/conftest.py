"""What every Python test can use."""

import os

import pytest

from support.tool import ROOT, Graphc

# The Python package of this checkout, for the tests and for the programs that they start.
os.environ["GRAPHC_HOME"] = str(ROOT / "build")
os.environ["PYTHONPATH"] = f"{ROOT}/runtime/python:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
# The simulator refuses PTX whose rounding is left to ptxas.
os.environ.setdefault("GRAPHC_SIM_STRICT", "1")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", choices=["sim", "cuda"], default="sim", help="where kernels run")
    parser.addoption(
        "--exhaustive", action="store_true", help="compile every ONNX case, not only a sample"
    )
    parser.addoption("--update-golden", action="store_true", help="rewrite test/golden")
    parser.addoption(
        "--pretrained", action="store_true", help="download pretrained ONNX models and check them"
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    if "graphc" in getattr(item, "fixturenames", ()):
        item.add_marker("end_to_end")


@pytest.fixture(scope="session")
def graphc(request: pytest.FixtureRequest) -> Graphc:
    return Graphc(device=request.config.getoption("--device"))


@pytest.fixture
def driver_only(monkeypatch: pytest.MonkeyPatch) -> None:
    """The programs that a test starts find the simulator as libcuda.so.1, and take it for a GPU."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(ROOT / "build/lib/driver-only"), prepend=":")
