import subprocess

from support.tool import BINARY, ROOT


def test_the_page_matches_the_tables():
    tool = BINARY.with_name("operator_reference")
    current = subprocess.run([tool], capture_output=True, text=True, check=True).stdout
    page = ROOT / "docs/operators.md"
    assert page.read_text() == current, f"run {tool} > {page}"
