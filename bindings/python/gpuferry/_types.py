"""Element types, as NumPy, the library and DLPack name them."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["C", "F"]
SourceKind: TypeAlias = Literal["portable", "native", "binary"]
_Item: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = _Item | tuple[_Item, ...] | str

bfloat16: DType = np.dtype([("bfloat16", np.uint16)])
"""Stands for bfloat16, which NumPy lacks. Copies convert to and from it."""

# In the order of ferry_dtype, with DLPack's code for each.
_NUMBERS: dict[DType, int] = {
    np.dtype(np.bool_): 6,
    **{np.dtype(f"i{size}"): 0 for size in (1, 2, 4, 8)},
    **{np.dtype(f"u{size}"): 1 for size in (1, 2, 4, 8)},
    np.dtype(np.float16): 2,
    bfloat16: 4,
    np.dtype(np.float32): 2,
    np.dtype(np.float64): 2,
    np.dtype(np.complex64): 5,
    np.dtype(np.complex128): 5,
}
_FERRY_CODES = {dtype: code for code, dtype in enumerate(_NUMBERS, 1)}
_FROM_DLPACK = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in _NUMBERS.items()}


def _usual(dtype: DType) -> DType:
    return bfloat16 if dtype.type.__name__ == "bfloat16" else dtype  # That of ml_dtypes.


def describe(dtype: DType) -> tuple[int, int]:
    """The size, and the ferry_dtype or 0."""
    if dtype.hasobject:
        raise TypeError(f"an array of type {dtype} holds references to Python objects, which a device cannot use")
    if dtype.subdtype:
        raise TypeError(f"the type {dtype} is itself an array; add its dimensions to the shape")
    return dtype.itemsize, _FERRY_CODES.get(_usual(dtype), 0)


def has_gaps(dtype: DType) -> bool:
    """Whether a record has bytes that are in no field."""
    fields = [dtype[name] for name in dtype.names or ()]
    return bool(fields) and (
        sum(field.itemsize for field in fields) < dtype.itemsize or any(has_gaps(field.base) for field in fields)
    )


def dlpack_code(dtype: DType) -> int:
    if _usual(dtype) not in _NUMBERS:
        raise BufferError(f"DLPack has no type for {dtype}")
    return _NUMBERS[_usual(dtype)]


def of_dlpack(code: int, bits: int, lanes: int) -> DType:
    if (code, bits, lanes) not in _FROM_DLPACK:
        raise BufferError(f"DLPack's type of code {code}, {bits} bits and {lanes} lanes is not supported")
    return _FROM_DLPACK[code, bits, lanes]
