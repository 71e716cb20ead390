"""Writes a case: a model as PyTorch saves it, its inputs, and what eager PyTorch computes."""

import copy
import io
import json
import re
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

Arguments = tuple[Any, ...]
Call = tuple[Mapping[str, Any], Sequence[Any]]  # inputs by name, and outputs
Maker = Callable[[Path], object]


class Function(nn.Module):
    """A function of the inputs and of the module itself, which holds the given members."""

    def __init__(self, function: Callable[..., Any], **members: Any) -> None:
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, Tensor):
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, *args: Any) -> Any:
        return self.function(self, *args)


def write_zip(path: Path, entries: Mapping[str, bytes]) -> None:
    """Compressed and undated, so that the same case gives the same few bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def save_arrays(path: Path, values: Mapping[str, Any]) -> None:
    entries = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
        stream = io.BytesIO()
        np.save(stream, np.array(value, order="C"))
        entries[f"{name}.npy"] = stream.getvalue()
    write_zip(path, entries)


def eager(function: Callable[..., Any], args: Arguments, **kwargs: Any) -> list[Any]:
    with torch.no_grad():
        leaves = pytree.tree_leaves(function(*copy.deepcopy(args), **copy.deepcopy(kwargs)))
    return [x.clone() if isinstance(x, Tensor) else x for x in leaves if x is not None]


def begin_case(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def finish_case(folder: Path, calls: Sequence[Call], **description: Any) -> None:
    for index, (inputs, outputs) in enumerate(calls):
        save_arrays(folder / f"in{index}.npz", inputs)
        save_arrays(folder / f"out{index}.npz", {str(i): x for i, x in enumerate(outputs)})
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")


def save_program(program: ExportedProgram, path: Path) -> None:
    """Saves without the stack traces, which hold local paths, and without the example inputs."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            for key in ("stack_trace", "from_node", "nn_module_stack", "source_fn_stack"):
                node.meta.pop(key, None)
    stream = io.BytesIO()
    torch.export.save(program, stream)
    with zipfile.ZipFile(stream) as archive:
        names = [n for n in archive.namelist() if not re.search(r"sample_inputs|\.data/", n)]
        write_zip(path, {name: archive.read(name) for name in names})


def named_inputs(program: ExportedProgram, args: Arguments, **kwargs: Any) -> dict[str, Any]:
    specs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    pairs = zip(specs, pytree.tree_leaves((args, kwargs)), strict=True)
    return {spec.arg.name: leaf for spec, leaf in pairs if not hasattr(spec.arg, "value")}


def exported(
    module: nn.Module, example: Arguments, decompositions: str, dynamic_shapes: Any = None
) -> ExportedProgram:
    """`decompositions` is "none", "functional" or "core"."""
    module, example = copy.deepcopy((module, example))
    program = torch.export.export(module, example, dynamic_shapes=dynamic_shapes)
    if decompositions == "none":
        return program
    return program.run_decompositions({} if decompositions == "functional" else None)


def printed_case(
    folder: Path, module: nn.Module, calls: Sequence[Arguments], *, decompositions: str = "none"
) -> None:
    """Without the comments, and what follows each statement, which are most of the text."""
    begin_case(folder)
    program = exported(module, calls[0], decompositions)
    (folder / "graph.txt").write_text(re.sub(r"(?m)^ *(#.*)?\n|;  .*", "", str(program)))
    weights = {name: x for name, x in program.constants.items() if isinstance(x, Tensor)}
    if weights:
        save_arrays(folder / "weights.npz", weights)
    recorded = [(named_inputs(program, args), eager(module, args)) for args in calls]
    finish_case(
        folder, recorded, model="graph.txt", **{"weights": "weights.npz"} if weights else {}
    )


def archive_case(
    folder: Path,
    module: nn.Module,
    calls: Sequence[Arguments],
    *,
    decompositions: str = "none",
    dynamic_shapes: Any = None,
    **description: Any,
) -> None:
    begin_case(folder)
    program = exported(module, calls[0], decompositions, dynamic_shapes)
    save_program(program, folder / "model.pt2")
    recorded = [(named_inputs(program, args), eager(module, args)) for args in calls]
    finish_case(folder, recorded, model="model.pt2", **description)


def without_local_paths(text: str) -> str:
    return re.sub(r"\S*(?:site-packages|make_cases)/", "", text)
