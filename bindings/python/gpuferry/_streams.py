"""A stream's `with` blocks, and ordering with other libraries' streams."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ._arguments import InOut, checked, declared
from ._core import Buffer, DeviceArray, Stream, _Bracket
from ._errors import Error
from ._native import LEGACY_STREAM, PER_THREAD_STREAM


@contextmanager
def auto_synchronize(stream: Stream) -> Iterator[Stream]:
    try:
        yield stream
    except Exception:  # Not KeyboardInterrupt, which must not be followed by another wait.
        with suppress(Error):
            stream.synchronize()
        raise
    stream.synchronize()


def native_work(stream: Stream, *arrays: object) -> _Bracket:
    pairs: list[tuple[object, int]] = []
    for position, argument in enumerate(map(declared, arrays)):
        if not isinstance(argument.array, DeviceArray | Buffer):
            raise TypeError(f"argument {position} is {argument.array!r}, not a DeviceArray or a Buffer")
        pairs.append((checked(argument.array, argument, position, stream.context), argument.access))
    return _Bracket(stream, pairs)


def join(array: DeviceArray, stream: Stream) -> None:
    """Orders all earlier work on the array, ours and that on `stream`, before all later work of either kind."""
    # Even a read-only array is declared as written, or our later reads would not wait.
    try:
        _Bracket(stream, [(array, InOut.access)]).join()
    except Error:  # The stream is the package's own, and would report a poisoned array again to an unrelated call.
        with suppress(Error):
            stream.synchronize()
        raise


def join_cuda(array: DeviceArray, handle: int) -> None:
    """The same, for a stream as DLPack and __cuda_array_interface__ name it."""
    context = array.context
    # A per-thread stream is ordered with the legacy one, both ways.
    default = handle in (LEGACY_STREAM, PER_THREAD_STREAM)
    join(array, context._legacy_stream() if default else context.external_stream(handle))
