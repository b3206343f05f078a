"""What a kernel declares, and whether an argument agrees."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ._core import _Code
from ._errors import ArgumentTypeError, InvalidArgumentError
from ._types import DType, describe, has_gaps, native, of_ferry, scalars_of


@dataclass(frozen=True)
class Parameter:
    """One of a kernel's parameters, from Kernel.parameters."""

    name: str
    """Empty if it is not known."""
    dtype: DType | None
    """Of the value, or of what the pointer points to. None for a struct, void or unknown."""
    is_pointer: bool
    is_const: bool
    """Whether it points to const."""
    size: int
    """Of a value, in bytes. 0 for a pointer, or if it is not known."""


UNKNOWN = Parameter("", None, False, False, 0)


class Signature:
    """It remembers the types that have passed, so that a launch looks each up once."""

    def __init__(self, code: _Code) -> None:
        self._code = code
        facts = code.parameters()
        self.parameters = None if facts is None else tuple(
            Parameter(name, of_ferry(dtype), *rest) for name, dtype, *rest in facts  # type: ignore[arg-type]
        )
        self._values: dict[tuple[int, DType], bool] = {}
        self._arrays: dict[tuple[int, DType], int] = {}

    def for_arguments(self, entry: str, count: int) -> tuple[Parameter, ...]:
        if self.parameters is None:
            return (UNKNOWN,) * count
        if count != len(self.parameters):
            raise InvalidArgumentError(f"{entry} takes {len(self.parameters)} arguments, but got {count}")
        return self.parameters

    def scalar_bytes(self, position: int, scalar: np.generic) -> bytes:
        dtype = scalar.dtype
        is_native = self._values.get((position, dtype))
        if is_native is None:
            self._check(position, dtype, describe(dtype)[1], is_array=False)
            is_native = self._values[position, dtype] = dtype == native(dtype)
        return scalar.tobytes() if is_native else np.asarray(scalar).astype(native(dtype)).tobytes()

    def alignment_for(self, position: int, dtype: DType) -> int:
        """What an array's address must be a multiple of; 0 if its byte order must be changed."""
        alignment = self._arrays.get((position, dtype))
        if alignment is None:
            own = native(dtype)
            parts = set(scalars_of(own))
            # A record of one type, such as float4, suits a pointer to that type.
            element = next(iter(parts)) if len(parts) == 1 and not has_gaps(own) else own
            self._check(position, dtype, describe(element)[1], is_array=True)
            declared = self.parameters[position].dtype if self.parameters else None
            if declared is not None:
                alignment = declared.alignment
            elif own.names or own.kind == "c":  # As a C struct of those fields, or a vector type, would need.
                alignment = math.gcd(own.itemsize, 16 if len(parts) == 1 else max(part.alignment for part in parts))
            elif self.parameters and own.itemsize == 1:  # Bytes may stand for any struct.
                alignment = 8
            else:
                alignment = own.alignment
            alignment = self._arrays[position, dtype] = alignment if own == dtype else 0
        return alignment

    def _check(self, position: int, dtype: DType, code: int, is_array: bool) -> None:
        if problem := self._code.type_problem(position, code, is_array, str(dtype)):
            way_out = "convert it with to_device(x, dtype=), or reinterpret it with view(dtype)"
            raise ArgumentTypeError(f"{problem}; {way_out}" if is_array else problem)


def number_bytes(position: int, parameter: Parameter, number: complex) -> bytes:
    """A Python number, as the parameter's type. Only a float is ever rounded."""
    dtype, name = parameter.dtype, f"parameter {position}" + (f" ({parameter.name})" if parameter.name else "")
    if parameter.is_pointer:
        raise ArgumentTypeError(f"{name} is a pointer, but got the {type(number).__name__} {number!r}")
    if dtype is None:
        raise ArgumentTypeError(f"{name} is not known to be a number, so {number!r} has no C type; pass a NumPy "
                                "scalar, such as numpy.int32(n) or numpy.float32(x)")
    try:
        if isinstance(number, int) and dtype.kind in "iu":
            return number.to_bytes(dtype.itemsize, "little" if np.little_endian else "big", signed=dtype.kind == "i")
        if isinstance(number, int | float) and dtype.kind == "f":
            with np.errstate(over="raise", under="ignore"):
                scalar = dtype.type(number)
            if int(scalar) == number if isinstance(number, int) else scalar != 0 or number == 0:
                return bytes(scalar.tobytes())
    except (OverflowError, FloatingPointError):
        pass
    raise ArgumentTypeError(f"{name} is {dtype}, which cannot hold the {type(number).__name__} {number!r}")
