"""Runs a model."""

import ctypes
import dataclasses
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

import numpy as np

from graphc import _dlpack
from graphc._arrays import Array, TensorSpec, bytes_of, shape_of
from graphc._c_api import BATCH_AXIS, DEVICE, DTYPES, HOST, CTensor, library
from graphc._errors import InputError
from graphc._handles import ModelHandle, SessionHandle
from graphc._tensor import Tensor, borrow

Result = TypeVar("Result")
Allocator = Callable[[TensorSpec, tuple[int, ...]], Result]

# Runs in a stream keep their tensors alive until a wait, so at this many runs the session waits.
_MOST_PENDING_RUNS = 16


@dataclasses.dataclass(frozen=True)
class RunStats:
    """What one run did."""

    kernel_launches: int
    graph_launches: int
    graph_captures: int
    synchronizations: int
    allocations: int
    host_to_device_bytes: int
    device_to_host_bytes: int
    device_to_device_bytes: int
    host_to_host_bytes: int


def _find(specs: Mapping[str, TensorSpec], name: str, role: str) -> TensorSpec:
    if name not in specs:
        raise InputError(f"the model has no {role} {name!r}; it has {', '.join(specs) or 'none'}")
    return specs[name]


def _as_int64(value: int) -> int:
    """ctypes would wrap a number that does not fit."""
    number = operator.index(value)
    if not -(1 << 63) <= number < 1 << 63:
        raise InputError(f"{number} is out of range")
    return number


class Session(SessionHandle):
    """Working memory and states for one model. Threads that share a session take turns."""

    def __init__(self, model: ModelHandle, threads: int = 0) -> None:
        super().__init__(model)
        self._needed = {name for name, spec in model.inputs.items() if not spec.has_default}
        if threads:
            library().graphc_session_set_threads(self._handle, threads)

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """Returns the outputs as new NumPy arrays, in the model's order.

        An input is a NumPy array, Python numbers, or a dense DLPack tensor on the host or on the
        model's device.
        """
        with self._lock:
            borrowed = self._set_inputs(inputs, None)
            indices = range(len(self.model.outputs))
            for index in indices:
                library().graphc_session_bind_output(self._handle, index, HOST, None, 0)
            self._launch(borrowed, None)
            arrays = (self._to_numpy(self._output(index)) for index in indices)
            return dict(zip(self.model.outputs, arrays, strict=True))

    @overload
    def run_on_device(
        self, inputs: Mapping[str, object], *, stream: int | None = None
    ) -> dict[str, Tensor]: ...

    @overload
    def run_on_device(
        self,
        inputs: Mapping[str, object],
        allocate: Allocator[Result],
        *,
        stream: int | None = None,
    ) -> dict[str, Result]: ...

    def run_on_device(
        self,
        inputs: Mapping[str, object],
        allocate: Allocator[Any] | None = None,
        *,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """Like `run`, but the outputs stay on the device.

        `allocate(spec, shape)` gives the tensor that an output is written to, such as one of
        PyTorch's or one from an earlier run. Without it, each output is a new `graphc.Tensor`.

        With `stream`, the address of a CUDA stream, the run follows that stream's work and may
        still be going on when this returns. Other libraries' device memory must outlast it.
        """
        make = allocate or (lambda spec, shape: Tensor(self, spec.dtype, shape))
        own_memory = HOST if self.model.device == "cpu" else DEVICE
        with self._lock:
            borrowed = self._set_inputs(inputs, stream)
            results: dict[str, Any] = dict.fromkeys(self.model.outputs)

            def place(spec: TensorSpec, shape: tuple[int, ...]) -> tuple[int, int, int]:
                results[spec.name] = make(spec, shape)
                borrowed.append(self._borrow_output(results[spec.name], spec, shape, stream))
                tensor = borrowed[-1][0]
                return tensor.memory, tensor.data, bytes_of(spec.dtype, shape)

            for index, spec in enumerate(self.model.outputs.values()):
                shape = self._output_shape(index, spec)
                where = (own_memory, None, 0) if -1 in shape else place(spec, shape)
                library().graphc_session_bind_output(self._handle, index, *where)
            self._launch(borrowed, stream)
            for index, spec in enumerate(self.model.outputs.values()):
                if results[spec.name] is None:  # Its shape depends on the data.
                    output = self._output(index)
                    where = place(spec, shape_of(output))
                    library().graphc_session_copy(self._handle, output, *where)
                elif isinstance(result := results[spec.name], Tensor):
                    result._session, result._stream = self, stream
            return results

    def state(self, name: str) -> Array:
        """A copy of one of the model's mutable buffers, or of the used part of a carried state."""
        tensor = CTensor()
        with self._lock:
            library().graphc_session_state(self._handle, name.encode(), tensor)
            return self._to_numpy(tensor)

    def state_shape(self, name: str) -> tuple[int, ...]:
        """Its present shape, without a copy. Sizes that no run has given it yet are 0."""
        shape = (ctypes.c_int64 * len(_find(self.model.states, name, "state").shape))()
        with self._lock:
            library().graphc_session_state_shape(self._handle, name.encode(), shape)
        return tuple(shape)

    def set_state(self, name: str, value: object) -> None:
        with self._lock:
            tensor, owner = borrow(value, _find(self.model.states, name, "state"), self, None)
            if tensor.memory == DEVICE and _dlpack.is_capsule(owner):
                self._follow([_dlpack.LEGACY_DEFAULT_STREAM])  # where DLPack has made it ready
            library().graphc_session_set_state(self._handle, name.encode(), tensor)

    def reset_states(self) -> None:
        """Gives every state its first value again. One that grows becomes empty."""
        with self._lock:
            library().graphc_session_reset_states(self._handle)

    def truncate_states(self, length: int, name: str | None = None) -> None:
        """Cuts the caches back to their first `length` entries, or only the one of this name."""
        chosen = None if name is None else name.encode()
        with self._lock:
            library().graphc_session_truncate_states(self._handle, chosen, _as_int64(length))

    def reorder_states(self, rows: Iterable[int], axis: int | None = None) -> None:
        """Row i of each state becomes what row `rows[i]` was. Rows may be repeated or left out.

        `axis` is the batch's. By default it is the one that a state shares with the inputs.
        """
        if axis is not None and not 0 <= axis < 1 << 31:
            raise InputError(f"the axis {axis} is out of range")
        chosen = [_as_int64(row) for row in rows]
        array = (ctypes.c_int64 * len(chosen))(*chosen)
        with self._lock:
            library().graphc_session_reorder_states(
                self._handle, array, len(chosen), BATCH_AXIS if axis is None else axis
            )

    @property
    def stats(self) -> RunStats:
        """What the latest run did."""
        counts = (ctypes.c_int64 * len(dataclasses.fields(RunStats)))()
        with self._lock:
            library().graphc_session_stats(self._handle, counts, ctypes.sizeof(counts))
        return RunStats(*counts)

    def _set_inputs(
        self, inputs: Mapping[str, object], stream: int | None
    ) -> list[tuple[CTensor, object]]:
        """The runtime keeps pointers from earlier runs, so each run must replace them all."""
        if not isinstance(inputs, Mapping):
            raise InputError(f"give the inputs by name: {', '.join(self.model.inputs)}")
        specs = [_find(self.model.inputs, name, "input") for name in inputs]
        if missing := sorted(self._needed - inputs.keys()):
            has_default = self.model.inputs[missing[0]].has_default
            advice = "; only a new session has its default again" if has_default else ""
            raise InputError(f"input {missing[0]!r} is missing{advice}")
        borrowed = []
        for spec in specs:
            borrowed.append(borrow(inputs[spec.name], spec, self, stream))
            library().graphc_session_set_input(self._handle, spec.name.encode(), borrowed[-1][0])
            self._needed.add(spec.name)
        return borrowed

    def _borrow_output(
        self, value: object, spec: TensorSpec, shape: tuple[int, ...], stream: int | None
    ) -> tuple[CTensor, object]:
        tensor, owner = borrow(value, spec, self, stream)
        is_unwritable = isinstance(owner, np.ndarray) and (
            tensor.data != np.asarray(value).ctypes.data or not owner.flags.writeable
        )
        if is_unwritable or (DTYPES[tensor.dtype], shape_of(tensor)) != (spec.dtype, shape):
            raise InputError(
                f"output {spec.name!r} needs a dense, writable {spec.dtype} tensor of shape {shape}"
            )
        return tensor, owner

    def _launch(self, borrowed: list[tuple[CTensor, object]], stream: int | None) -> None:
        foreign = [tensor.memory == DEVICE and _dlpack.is_capsule(by) for tensor, by in borrowed]
        if self.model.device == "cpu" or (stream is None and not any(foreign)):
            library().graphc_session_run(self._handle)
            return
        # Without a stream, DLPack has made the tensors ready in the default one.
        library().graphc_session_run_on_stream(self._handle, stream)
        if held := [by for (_, by), skip in zip(borrowed, foreign, strict=True) if not skip]:
            self._pending.append(held)
        if stream is None or len(self._pending) >= _MOST_PENDING_RUNS:
            self.wait()

    def _output_shape(self, index: int, spec: TensorSpec) -> tuple[int, ...]:
        shape = (ctypes.c_int64 * len(spec.shape))()
        library().graphc_session_output_shape(self._handle, index, shape)
        return tuple(shape)

    def _output(self, index: int) -> CTensor:
        tensor = CTensor()
        library().graphc_session_output(self._handle, index, tensor)
        return tensor
