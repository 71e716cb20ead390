"""What every Python test can use."""

import pytest

from support.tool import Graphc


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", choices=["sim", "cuda"], default="sim", help="where kernels run")
    parser.addoption(
        "--exhaustive", action="store_true", help="compile every ONNX case, not only a sample"
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    if "graphc" in getattr(item, "fixturenames", ()):
        item.add_marker("end_to_end")


@pytest.fixture(scope="session")
def graphc(request: pytest.FixtureRequest) -> Graphc:
    return Graphc(device=request.config.getoption("--device"))
