"""Runs graphc with little memory, as a server that takes models from anyone would."""

from pathlib import Path

from support.tool import Graphc

# The time-out only ends a hang.
capped = Graphc(prefix=["timeout", "300", "prlimit", f"--as={2 * 10**9}", "--core=0"])


def refusal(folder: Path, model: bytes, *options: object) -> str:
    """What graphc says when it refuses to compile `model`."""
    (folder / "model").write_bytes(model)
    message = capped("compile", folder / "model", "-o", folder / "out", *options, status=2).stderr
    assert str(folder) in message
    return message
