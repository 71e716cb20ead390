"""One exception for each exit status of the command line, which the C API shares."""


class Error(Exception):
    """The base of graphc's exceptions."""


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
