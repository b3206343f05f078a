"""Importing Python's own values: numbers, strings, and nested sequences of those and of arrays."""

from __future__ import annotations

import datetime
import itertools
import numbers
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ._convert import check_convertible, convert
from ._found import Found, Use, check_not_written
from ._types import DType, HostArray, describe, is_bfloat16, is_opaque, named

_COMMON = (int, float, complex, list, tuple, range, str, np.generic)
_SCALARS = {bool, int, float, complex, str, bytes}
_NESTS = (list, tuple, deque)
_MOST_DIMENSIONS = 64


def is_value(source: object, use: Use, dtype: npt.DTypeLike | None) -> bool:
    """For the common kinds, which have no other protocol. Bytes are one where they can only mean one string."""
    if type(source) is not bytes or dtype is None:
        return isinstance(source, _COMMON)
    wanted = named(dtype)
    if use == Use.ASSIGN:
        return wanted.kind in "SU" or is_opaque(wanted)
    return wanted.kind in "SU" and (wanted.itemsize == 0 or 0 < len(source) < wanted.itemsize)


def _is_scalar(source: object) -> bool:
    return isinstance(source, numbers.Number | str | datetime.date | datetime.timedelta) or (
        hasattr(source, "__float__") and not hasattr(source, "shape")
    )


def take(source: Any, use: Use, dtype: npt.DTypeLike | None, resolve: Callable[[Any, Use], Found]) -> HostArray:
    """Values are given the wanted type directly: tuples may be records, and integers huge.

    `resolve` finds the arrays inside a sequence, so that each means what it would by itself.
    """
    if not isinstance(source, _COMMON) and not isinstance(source, Sequence) and not _is_scalar(source):
        raise TypeError(f"a {type(source).__name__} is no array: it offers no protocol that gpuferry or NumPy reads")
    check_not_written(source, use)
    if isinstance(source, np.generic):
        return np.asarray(source)
    wanted = None if dtype is None else named(dtype)
    if wanted is not None and is_bfloat16(wanted):  # ml_dtypes rounds twice, so the last step is the library's.
        wanted = np.dtype(np.float64)
    if isinstance(source, Sequence) and not isinstance(source, str | bytes | range):
        leaves = _first_leaves(source)
        kinds = set(map(type, leaves))
        if all(kind is np.ndarray or issubclass(kind, np.number) for kind in kinds):
            if len(dtypes := {leaf.dtype for leaf in leaves}) == 1:
                return np.asarray(source, dtypes.pop())
        if not kinds <= _SCALARS:
            source = _with_host_arrays(source, wanted, resolve, 0)
    return np.asarray(source, wanted)


def _first_leaves(values: Sequence[Any]) -> Sequence[Any]:
    """The first level of nesting that holds anything but lists and tuples."""
    for _ in range(_MOST_DIMENSIONS):
        if not values or type(values[0]) not in (list, tuple) or not set(map(type, values)) <= {list, tuple}:
            break
        values = list(itertools.chain.from_iterable(values))
    return values


def _with_host_arrays(item: Any, wanted: DType | None, resolve: Callable[[Any, Use], Found], depth: int) -> Any:
    if type(item) in _SCALARS or isinstance(item, range):
        return item
    if item is None:
        raise TypeError("the sequence holds None, a missing value; fill in a number")
    if depth == 0 or isinstance(item, _NESTS):
        if depth == _MOST_DIMENSIONS:
            raise ValueError(f"the sequence is nested more than {_MOST_DIMENSIONS} deep")
        items = [_with_host_arrays(each, wanted, resolve, depth + 1) for each in item]
        return tuple(items) if isinstance(item, tuple) else items
    if not isinstance(item, np.generic) and _is_scalar(item):
        return item
    found = resolve(item, Use.READ)
    array = np.asarray(found.array)
    describe(array.dtype)
    if wanted is None or wanted.names or wanted == array.dtype:
        return array
    if found.raw:
        raise TypeError(f"a sequence holds a {type(item).__name__}, which is untyped bytes; join them, or give each "
                        "a type with numpy.frombuffer()")
    check_convertible(array.dtype, wanted)
    return convert(array, wanted)
