"""Python functions that run in a stream."""

import inspect
import threading
import time
import types
import weakref
from collections.abc import Callable

from ._errors import for_status, message_for

running_since: dict[int, float] = {}
"""When each thread that is in a host function entered it, by time.monotonic()."""


def run(function: Callable[..., object], stream: weakref.ref[object], status: int, message: bytes) -> bytes | None:
    """`status` and `message` are of the stream's failure so far. Returns the message of the function's own."""
    is_told = _required_positional(function) > 0
    earlier = for_status(status, message.decode(errors="replace"), for_caller=False) if status and is_told else None
    running_since[threading.get_ident()] = time.monotonic()
    try:
        result = function(earlier) if is_told else function()
        if isinstance(result, types.CoroutineType):
            result.close()
            raise TypeError("it is async, and no event loop runs here; use the loop's call_soon_threadsafe()")
        if isinstance(result, types.GeneratorType | types.AsyncGeneratorType):
            raise TypeError("it is a generator, whose body nothing would run")
    except BaseException as exception:
        if not status:
            text = f"{getattr(function, '__qualname__', 'a function')}, in Stream.call(), raised {exception!r}"
            return message_for(exception, text, stream).encode(errors="replace")
        if exception is not earlier:  # A sync reports only the first failure.
            raise
    finally:
        del running_since[threading.get_ident()]
    return None


def _required_positional(function: Callable[..., object]) -> int:
    if type(function) is types.FunctionType and not function.__dict__:  # The usual case, and much quicker.
        return function.__code__.co_argcount - len(function.__defaults__ or ())
    try:
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        if any(each.kind == each.VAR_POSITIONAL for each in parameters):  # A wrapper that passes them on.
            parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions do not say.
        return 0
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
