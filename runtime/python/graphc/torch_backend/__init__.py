"""`torch.compile(model, backend="graphc")`. The package's entry point registers `backend`."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from graphc.torch_backend._packing import PackingWarning
from graphc.torch_backend._partition import Partition
from graphc.torch_backend._region import Refusal, Settings, compile_region, compiled_models
from graphc.torch_backend._support import choose_device, decompositions, find_eager_nodes, is_free
from graphc.torch_backend._weights import find_weights

__all__ = ["EagerWarning", "PackingWarning", "backend", "compiled_models"]


class EagerWarning(UserWarning):
    """Some of a graph's operators run in eager PyTorch."""


_already_named: set[str] = set()


def _warn_once(reasons: Mapping[str, str]) -> None:
    names = sorted(reasons.keys() - _already_named)
    _already_named.update(names)
    if names:
        listed = ", ".join(f"{name} ({reasons[name]})" if reasons[name] else name for name in names)
        warnings.warn(f"graphc leaves these to eager PyTorch: {listed}", EagerWarning, stacklevel=1)


def _compile_graph(
    settings: Settings,
    module: GraphModule,
    _inputs: Sequence[object],
    *,
    is_inference: bool = False,
) -> Callable[..., Any]:
    device = choose_device(module.graph)
    eager = find_eager_nodes(module.graph, device)
    # On a GPU, to learn whether a weight has changed would take a wait.
    packs = is_inference and settings.pack and device.type == "cpu" and not settings.simulate
    weights = find_weights(module.graph) if packs else set()
    while True:
        partition = Partition(module, eager)
        try:
            compiled = [
                compile_region(region, device, settings, weights) for region in partition.regions
            ]
            break
        except Refusal as refusal:
            eager.update(dict.fromkeys(refusal.nodes, str(refusal)))
    _warn_once(
        {
            str(node.target): why
            for node, why in eager.items()
            if why is not None and not is_free(node)
        }
    )
    return make_boxed_func(partition.join(compiled).forward)  # type: ignore[no-any-return]


def backend(
    module: GraphModule,
    inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs, and its backward graph when that is first needed.

    `options` are the fields of `Settings`. Every `mode` compiles the same way.
    """
    compiler = functools.partial(_compile_graph, Settings.of(options or {}))
    lower = aot_autograd(
        fw_compiler=compiler,
        inference_compiler=functools.partial(compiler, is_inference=True),
        decompositions=decompositions(),
    )
    return lower(module, inputs)  # type: ignore[no-any-return]
