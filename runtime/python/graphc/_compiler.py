"""Compiles through the command line, so the compiler's libraries stay out of this process."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from graphc import _installation
from graphc._errors import Diagnostic, Error, InputError, error_for

StrPath = str | os.PathLike[str]
Precision = Literal["fp32", "tf32", "fp16", "bf16"]


def _error_of(result: subprocess.CompletedProcess[str]) -> Error:
    try:
        fields = json.loads(result.stderr.rstrip().rpartition("\n")[2])
        error = error_for(result.returncode, fields.pop("message"))
        error.diagnostic = Diagnostic(**fields)
    except (ValueError, AttributeError, KeyError, TypeError):  # It ended before it could report.
        message = result.stderr.strip() or f"graphc ended with {result.returncode}"
        return error_for(result.returncode, message)
    return error


def run_command(command: str, *arguments: StrPath) -> str:
    """Returns what the command prints. Its error is raised, and its notices become warnings."""
    result = subprocess.run(
        [_installation.command(), command, "--diagnostics=json", *arguments],
        env=_installation.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode != 0:
        raise _error_of(result)
    for line in result.stderr.splitlines():
        if not line.startswith("graphc: wrote "):
            warnings.warn(line, stacklevel=3)
    return result.stdout


def _exported(model: object, example_inputs: object, dynamic_shapes: object) -> object:
    """Exports a `torch.nn.Module`, and leaves any other model as it is."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        if example_inputs is not None or dynamic_shapes is not None:
            raise InputError("example_inputs and dynamic_shapes go with one torch.nn.Module")
        return model
    if example_inputs is None:
        raise InputError("a torch.nn.Module is traced with inputs; pass example_inputs=(x, ...)")
    args, kwargs = [example_inputs], {}
    if isinstance(example_inputs, Mapping):
        args, kwargs = [], dict(example_inputs)
    elif isinstance(example_inputs, list | tuple):
        args = list(example_inputs)
    # A torch.compile backend is given sizes as symbols. Reading one makes Dynamo guard on it.
    args = [int(each) if isinstance(each, torch.SymInt) else each for each in args]
    try:
        # Inside a backend, export must not take Dynamo's tracing for its own.
        with torch._guards.tracing(None):
            return torch.export.export(
                getattr(model, "_orig_mod", model),
                tuple(args),
                kwargs,
                dynamic_shapes=dynamic_shapes,
            )
    except Exception as error:  # The model's own code runs, so this can be anything.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"torch.export.export cannot trace the module: {cause}") from error


def _as_file(model: object, spare: Path) -> str:
    """Whoever holds a model in memory has imported its library, so graphc need not."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if (onnx := sys.modules.get("onnx")) and isinstance(model, onnx.ModelProto):
        spare.write_bytes(model.SerializeToString())
    elif (torch := sys.modules.get("torch")) and isinstance(model, torch.export.ExportedProgram):
        with spare.open("wb") as file:
            torch.export.save(model, file)
    else:
        raise InputError(
            "a model is a path, an onnx.ModelProto, what torch.export.export returns or a single "
            f"torch.nn.Module, not a {type(model).__name__}"
        )
    return str(spare)


def _each(option: str, values: Iterable[StrPath] | StrPath) -> list[str]:
    listed = [values] if isinstance(values, str | os.PathLike) else values
    return [f"{option}={os.fspath(value)}" for value in listed]


def _range(sizes: int | tuple[int, int]) -> str:
    return "{}..{}".format(*sizes) if isinstance(sizes, tuple) else str(sizes)


def compile(
    model: object,
    output: StrPath,
    *,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    target: Literal["cuda", "cpu"] = "cuda",
    precision: Precision = "fp32",
    arch: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    weights: StrPath | Sequence[StrPath] = (),
    host_ops: Sequence[str] = (),
    plugins: Sequence[StrPath] = (),
    carry: str | Sequence[str] = (),
    last: str | Sequence[str] = (),
    options: Sequence[str] = (),
) -> Path:
    """Compiles `model` to the artifact `output`, and returns that folder. It needs no GPU.

    `model` is a path, an `onnx.ModelProto`, a `torch.export.ExportedProgram`, or a list of those
    to link. It can also be a `torch.nn.Module`, such as a `GraphModule`, which is exported with
    `example_inputs` (a tensor, a tuple of arguments or a dict of keywords) and `dynamic_shapes`.

    The other keywords are the options of `graphc compile`: `shapes={"x": (1, 128)}` fixes an
    input's shape, and `dims={"seq": (1, 512)}` bounds a dimension. `carry="auto"` keeps a
    decoder's cache as states. `options` takes any others, as in `["--disable", "fuse"]`.
    """
    model = _exported(model, example_inputs, dynamic_shapes)
    shape_texts = (f"{name}=[{','.join(map(str, each))}]" for name, each in (shapes or {}).items())
    arguments = [
        *_each("--output", output),
        *_each("--target", target),
        *_each("--precision", precision),
        *_each("--arch", arch),
        *_each("--shape", shape_texts),
        *_each("--dim", (f"{name}={_range(sizes)}" for name, sizes in (dims or {}).items())),
        *_each("--weights", weights),
        *_each("--host-ops", host_ops),
        *_each("--plugin", plugins),
        *_each("--carry", carry),
        *_each("--last", last),
        *options,
    ]
    with tempfile.TemporaryDirectory(prefix="graphc-") as folder:
        models = model if isinstance(model, list | tuple) else [model]
        files = [_as_file(each, Path(folder, f"model{i}")) for i, each in enumerate(models)]
        run_command("compile", *arguments, "--", *files)
    return Path(output)
