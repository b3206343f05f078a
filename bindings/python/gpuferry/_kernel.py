"""Compiling and launching kernels."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ._arguments import Argument, In, Out, checked, declared
from ._core import Buffer, Context, DeviceArray, Stream, _Code
from ._errors import ContextMismatchError, InvalidArgumentError, UnsupportedError
from ._import import Use, resolve
from ._installation import load_nvrtc
from ._types import HostArray, Shape, SourceKind

_KINDS = ("portable", "native", "binary")


class Kernel:
    """Compiled code, from Context.kernel(). Launch it as in Numba:

        kernel[blocks, threads, stream, shared_bytes](Out(y), In(x), numpy.uint64(n))

    The last two may be left out. Without a stream, the launch has finished when the call returns.
    """

    def __init__(
        self,
        context: Context,
        source: str | bytes,
        entry: str,
        *,
        kind: SourceKind | None = None,
        options: Iterable[str] = (),
    ) -> None:
        kind = kind or ("portable" if isinstance(source, str) else "binary")
        if kind not in _KINDS:
            raise InvalidArgumentError(f"kind is {kind!r}; it must be one of {_KINDS}")
        if isinstance(options, str):
            raise TypeError(f"options must be a list of strings, such as [{options!r}]")
        words = list(options)
        if not all(isinstance(word, str) and "\0" not in word for word in (entry, *words)):
            raise TypeError(f"the entry and the options must be strings with no NUL, but are {entry!r} and {words}")
        data = source.encode() if isinstance(source, str) else memoryview(source).tobytes()
        make = functools.partial(_Code, context, _KINDS.index(kind), data, entry, words)
        self._code = _with_nvrtc(make) if context.device.driver == "cuda" else make()
        self.context = context
        self.name = entry

    @property
    def max_threads(self) -> int:
        """The most threads that a block can have."""
        return self._code.max_threads()

    def __getitem__(
        self,
        configuration: tuple[Shape, Shape]
        | tuple[Shape, Shape, Stream | None]
        | tuple[Shape, Shape, Stream | None, int],
    ) -> Launcher:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise TypeError(f"expected {self.name}[blocks, threads] or [blocks, threads, stream, shared_bytes]")
        stream = configuration[2] if len(configuration) > 2 else None
        shared_bytes = configuration[3] if len(configuration) > 3 else 0
        if isinstance(stream, int) and stream == 0:  # Numba's way to give no stream.
            stream = None
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"expected a gpuferry.Stream or None, but got {stream!r}")
        if stream is not None and stream.context != self.context:
            message = f"the stream is of {stream.context!r}, but the kernel is of {self.context!r}"
            raise ContextMismatchError(message, self.context, stream.context)
        blocks, threads = _counts("blocks", configuration[0], 64), _counts("threads", configuration[1], 32)
        return Launcher(self, blocks, threads, stream, _counts("shared_bytes", operator.index(shared_bytes), 32)[0])

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.context.device.name}>"


def _with_nvrtc(make: Callable[[], _Code]) -> _Code:
    """An NVRTC on the loader's path comes first, and then one of pip's."""
    with contextlib.suppress(UnsupportedError):
        return make()
    load_nvrtc()
    return make()


def _counts(name: str, given: Shape, bits: int) -> tuple[int, ...]:
    counts = tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))
    if not 1 <= len(counts) <= 3 or not all(0 <= count < 2**bits for count in counts):
        raise InvalidArgumentError(f"{name} is {given}; it must be one to three counts from 0 to 2**{bits} - 1")
    return (*counts, 1, 1)[:3]


@dataclass(frozen=True)
class Launcher:
    """A kernel with its grid and its stream."""

    kernel: Kernel
    blocks: tuple[int, ...]
    threads: tuple[int, ...]
    stream: Stream | None
    shared_bytes: int

    def __call__(self, *arguments: object) -> None:
        """Launches it. A NumPy scalar is passed by value, and an array as a pointer to its elements in C order."""
        context, stream = self.kernel.context, self.stream
        pairs: list[tuple[object, int]] = []
        staged: list[tuple[int, DeviceArray | HostArray, Argument]] = []
        finishers = []
        for position, given in enumerate(arguments):
            if isinstance(given, np.generic):
                pairs.append((given.tobytes(), In.access))
                continue
            argument = declared(given)
            array = argument.array
            if isinstance(array, int | float | complex):
                raise TypeError(
                    f"argument {position} is {array!r}, which has no C type; pass a NumPy scalar, "
                    "such as numpy.int32(n) or numpy.float32(x)"
                )
            if not isinstance(array, DeviceArray | Buffer | np.ndarray):
                array, _, finish = resolve(array, Use.READ if isinstance(argument, In) else Use.WRITE, None)
                finishers += [finish] if finish else []
            checked(array, argument, position, context)
            if not isinstance(array, Buffer) and not _usable_in_place(array):
                staged.append((position, array, argument))
            pairs.append((array, argument.access))

        results = []
        for position, array, argument in staged:
            stand_in = context.device_array(array.shape, array.dtype, stream=stream)
            if not isinstance(argument, Out):
                stand_in.copy_to_device(array, stream)
            if not isinstance(argument, In):
                results.append((stand_in, array))
            pairs[position] = stand_in, argument.access
        self.kernel._code.launch(self.blocks, self.threads, self.shared_bytes, pairs, stream)
        for stand_in, array in results:
            stand_in.copy_to_host(array, stream)
        for finisher in finishers:
            finisher(stream)


def _usable_in_place(array: DeviceArray | HostArray) -> bool:
    if array.dtype != array.dtype.newbyteorder("="):
        return False
    return array.is_c_contiguous() if isinstance(array, DeviceArray) else array.flags["C"] and array.flags.aligned
