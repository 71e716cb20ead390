"""Runs a region with its weights compiled in, for as long as they keep their values."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import graphc
from graphc.torch_backend._weights import digests_of, in_memory_order, spare_memory

Run = Callable[..., list[torch.Tensor]]
# Compiles the region with these of its inputs as constants, by their positions.
Compile = Callable[[Mapping[int, torch.Tensor]], Run]

# Packing takes as long as many calls. So weights must first keep their values for some calls, and
# for more of them each time that this has promised too much.
_LEAST_PATIENCE = 2
_MOST_PATIENCE = 512
_CALLS_THAT_REPAY_PACKING = 128
# The file that the compiler reads, the artifact, and the loaded model.
_COPIES_WHILE_PACKING = 3


class PackingWarning(UserWarning):
    """A graph's weights could not be packed, so it runs more slowly."""


@dataclass
class _Instance:
    """One set of weights. Dynamo gives all instances of a module the same graph."""

    storage: weakref.ref[torch.UntypedStorage]
    patience: int
    calls: int = 0  # since `digests` were taken
    digests: dict[int, int] = field(default_factory=dict)  # of those in `packed`, else of all
    packed: Run | None = None

    def wait_longer(self) -> None:
        self.patience = min(4 * self.patience, _MOST_PATIENCE)

    def unpack(self) -> None:
        if self.calls >= _CALLS_THAT_REPAY_PACKING:
            self.patience = _LEAST_PATIENCE
        else:
            self.wait_longer()
        self.packed, self.digests = None, {}


def _layout(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.is_cpu, tensor.dtype, tensor.shape, tensor.stride()


class PackingRegion(torch.nn.Module):
    """A packed model runs only once this call's weights are known to equal its own.

    Any other call takes the plain model, whose weights are inputs. All else only decides the speed.
    """

    def __init__(self, compile: Compile, weights: Mapping[int, torch.Tensor]) -> None:
        """`weights` are the inputs that it may pack, as they were traced."""
        super().__init__()
        self._compile = compile
        self._plain = functools.cache(lambda: compile({}))
        self._layouts = {position: _layout(weight) for position, weight in weights.items()}
        self._weight_bytes = {position: weight.nbytes for position, weight in weights.items()}
        self._largest = max(weights, key=self._weight_bytes.__getitem__)
        self._instances: dict[tuple[int, int], _Instance] = {}
        self._patience_at_first = _LEAST_PATIENCE
        self._is_first_call = True
        self._can_pack = True
        self._lock = threading.Lock()

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        with self._lock:
            run = self._packed_for(arguments) or self._plain()
        return run(*arguments)

    def _packed_for(self, arguments: Sequence[Any]) -> Run | None:
        instance = self._instance_with(arguments[self._largest])
        instance.calls += 1
        if instance.packed is not None:
            if self._digests(arguments, instance.digests) == instance.digests:
                return instance.packed
            instance.unpack()
        if self._can_pack and (not instance.digests or instance.calls >= instance.patience):
            try:
                self._pack_what_has_stayed(instance, arguments)
            except (graphc.Error, OSError) as error:
                self._can_pack = False
                message = f"graphc leaves weights unpacked: {error}"
                warnings.warn(message, PackingWarning, stacklevel=1)
        return instance.packed

    def _pack_what_has_stayed(self, instance: _Instance, arguments: Sequence[Any]) -> None:
        all_bytes = sum(self._weight_bytes.values())
        if _COPIES_WHILE_PACKING * all_bytes > spare_memory():
            raise graphc.MachineError("there is too little memory for a copy of them")
        now = self._digests(arguments, self._weight_bytes)
        before = now if self._is_first_call else instance.digests
        self._is_first_call = False
        instance.calls, instance.digests = 0, now
        steady = {position: now[position] for position, _ in now.items() & before.items()}
        if 2 * sum(self._weight_bytes[position] for position in steady) >= all_bytes:
            constants = {each: in_memory_order(arguments[each]) for each in sorted(steady)}
            instance.packed, instance.digests = self._compile(constants), steady
        elif before:
            instance.wait_longer()

    def _digests(self, arguments: Sequence[Any], positions: Iterable[int]) -> dict[int, int]:
        """Leaves out a weight whose layout has changed, which Dynamo misses if `.data` is set."""
        fit = [each for each in positions if _layout(arguments[each]) == self._layouts[each]]
        return dict(zip(fit, digests_of([arguments[each] for each in fit]), strict=True))

    def _instance_with(self, weight: torch.Tensor) -> _Instance:
        storage = weight.untyped_storage()
        key = (id(storage), weight.storage_offset())
        if key not in self._instances:
            watcher = weakref.ref(storage, lambda _: self._forget(key))
            self._instances[key] = _Instance(watcher, self._patience_at_first)
        return self._instances[key]

    def _forget(self, key: tuple[int, int]) -> None:
        instance = self._instances.pop(key)
        if instance.packed is not None:
            instance.unpack()
            self._patience_at_first = instance.patience
