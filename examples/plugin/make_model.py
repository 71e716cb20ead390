"""Write model.onnx, which uses both of the plugin's operators, with inputs and expected outputs."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

K = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    nodes = [
        helper.make_node("Sin", ["x"], ["sines"], "sin"),
        helper.make_node("Interleave", ["x", "sines"], ["mixed"], "mix", domain="example"),
        helper.make_node("KthSmallest", ["mixed"], ["kth"], "pick", domain="example", k=K),
        helper.make_node("Exp", ["kth"], ["y"], "exp"),
    ]
    graph = helper.make_graph(
        nodes,
        "plugin_example",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", "columns"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("mixed", "y")],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), folder / "model.onnx")

    x = np.random.default_rng(0).standard_normal((5, 77)).astype(np.float32)
    mixed = np.stack([x, np.sin(x)], axis=-1).reshape(len(x), -1)
    np.savez(folder / "inputs.npz", x=x)
    np.savez(folder / "expected.npz", mixed=mixed, y=np.exp(np.sort(mixed)[:, K]))


if __name__ == "__main__":
    main()
