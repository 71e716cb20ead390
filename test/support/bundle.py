"""Many small cases as the outputs of one model, so that one compile checks them all."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from support.cases import target_options
from support.onnx_text import model_from
from support.tool import Array, Graphc, assert_close, reference_outputs


@dataclass
class Bundle:
    nodes: str = ""
    inputs: dict[str, Array] = field(default_factory=dict)
    weights: dict[str, Array | onnx.TensorProto] = field(default_factory=dict)
    dynamic: dict[str, Sequence[int | str]] = field(default_factory=dict)
    expected: dict[str, Array] = field(default_factory=dict)

    def add(
        self,
        name: str,
        nodes: str,
        inputs: Mapping[str, Array],
        weights: Mapping[str, Array | onnx.TensorProto],
        expected: Array | None = None,
        dynamic: Mapping[str, Sequence[int | str]] | None = None,
    ) -> None:
        """The nodes compute `y`. Without `expected`, ONNX Runtime says what that is."""
        if expected is None:
            (expected,) = reference_outputs(model_from(nodes, inputs, weights), inputs)
        own = {*inputs, *weights, *re.findall(r"(\w+)(?=(?:, \w+)* = [\w.]+ *[<(])", nodes)}

        def renamed(word: re.Match[str]) -> str:
            return f"{name}_{word[0]}" if word[0] in own else word[0]

        self.nodes += re.sub(r"<[^>]*>|\w+", renamed, nodes) + "\n"
        self.inputs |= {f"{name}_{key}": array for key, array in inputs.items()}
        self.weights |= {f"{name}_{key}": array for key, array in weights.items()}
        self.dynamic |= {f"{name}_{key}": shape for key, shape in (dynamic or {}).items()}
        self.expected[f"{name}_y"] = expected

    def check(
        self, graphc: Graphc, folder: Path, target: str, tolerance: float = 0, *options: str
    ) -> Path:
        """Gives the artifact."""
        outputs = ", ".join(self.expected)
        model = model_from(self.nodes, self.inputs, self.weights, outputs, dynamic=self.dynamic)
        onnx.save(model, folder / "model.onnx")
        flags = [*target_options(graphc, target, assembles=False), *options]
        artifact = graphc.compile(folder / "model.onnx", folder / "out", *flags)
        results = graphc.run(artifact, self.inputs).outputs
        failures = []
        for (name, expected), result in zip(self.expected.items(), results, strict=True):
            try:
                assert_close([result], [np.asarray(expected)], tolerance)
            except AssertionError as error:
                failures.append(f"{name}: {error}")
        assert not failures, "\n".join(failures)
        return artifact
