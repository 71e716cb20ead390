"""Which of a graph's inputs are weights, and whether their values have changed."""

import contextlib
import ctypes
import math
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.fx import Graph, Node

from graphc._c_api import library
from graphc.torch_backend._dump import memory_order
from graphc.torch_backend._support import value_of

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(order) if (order := memory_order(tensor)) else tensor


def _is_worth_packing(node: Node) -> bool:
    value = value_of(node)
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    if not all(isinstance(size, int) for size in (*value.shape, *value.stride())):
        return False
    # A run reads only some rows of a table, and they are best left where they are.
    is_table = all(user.target is torch.ops.aten.embedding.default for user in node.users)
    return not is_table and value.numel() > 0 and in_memory_order(value).is_contiguous()


def find_weights(graph: Graph) -> set[Node]:
    """The parameters, buffers and constants that the graph being compiled does not write.

    This is only a guess at what will stay the same. No result depends on it.
    """
    context = torch._guards.TracingContext.try_get()
    facts = context.fw_metadata if context else None
    lasting = {*facts.static_input_indices} - {*facts.mutated_inp_runtime_indices} if facts else ()
    inputs = graph.find_nodes(op="placeholder")
    nodes = [node for position, node in enumerate(inputs) if position in lasting]
    return set(filter(_is_worth_packing, [*nodes, *graph.find_nodes(op="get_attr")]))


def digests_of(tensors: Sequence[torch.Tensor]) -> list[int]:
    """Of the bytes of dense tensors. Version counters would miss a write through .data or NumPy."""
    count = len(tensors)
    data = (ctypes.c_void_p * count)(*[tensor.data_ptr() for tensor in tensors])
    sizes = (ctypes.c_size_t * count)(*[tensor.nbytes for tensor in tensors])
    digests = (ctypes.c_uint64 * count)()
    gpu_may_write = torch.cuda.is_initialized() and any(tensor.is_pinned() for tensor in tensors)
    threads = torch.get_num_threads()
    library().graphc_internal_digests(data, sizes, count, threads, gpu_may_write, digests)
    return digests[:]


def _bytes_in(file: str, field: str) -> float:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(file).read_text(errors="replace"), re.M)
    return 1024 * int(found[1]) if found else math.inf


def spare_memory() -> float:
    """The bytes that this process can still take, on the machine and in its container."""
    spare = _bytes_in("/proc/meminfo", "MemAvailable")
    for limit in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # There is none, or it is "max".
            spare = min(
                spare, int(Path(limit).read_text()) - _bytes_in("/proc/self/status", "VmRSS")
            )
    return spare
