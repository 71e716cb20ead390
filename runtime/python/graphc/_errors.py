"""One exception for each exit status of the command line, which the C API shares."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """What went wrong in a compile, in parts."""

    kind: str  # "input", "machine" or "internal"
    context: str | None  # where it happened, from the outside in
    node: str | None  # the model's node that is to blame
    cause: str
    way_out: str | None


class Error(Exception):
    """The base of graphc's exceptions."""

    diagnostic: Diagnostic | None = None  # of an error that the compiler reported


class InputError(Error, ValueError):
    """A wrong argument, tensor, model or artifact."""

    status = 2


class MachineError(Error, RuntimeError):
    """The machine lacks something: a driver, a GPU, NVRTC, a compiler, memory."""

    status = 3


class InternalError(Error, RuntimeError):
    """A bug in graphc."""


def error_for(status: int, message: str) -> Error:
    kinds: dict[int, type[Error]] = {kind.status: kind for kind in (InputError, MachineError)}
    return kinds.get(status, InternalError)(message)
