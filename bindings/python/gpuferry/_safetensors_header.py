"""The header of a .safetensors file: its length in 8 bytes, and a JSON table of where each tensor's bytes are."""

from __future__ import annotations

import collections
import functools
import json
import reprlib
from collections.abc import Mapping
from typing import Any

from ._core import Buffer, DeviceArray, _TensorTable
from ._errors import ArgumentTypeError, InvalidArgumentError
from ._files import bad_file, brief, read, wrong_format
from ._types import DType, HostArray, named

LARGEST_HEADER = 100_000_000
_METADATA = "__metadata__"

_TYPES = {
    "BOOL": "bool", "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64", "U8": "uint8", "U16": "uint16",
    "U32": "uint32", "U64": "uint64", "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64",
    "C64": "complex64", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
_CODES = {name: code for code, name in _TYPES.items()}


def read_header(file: Buffer) -> tuple[dict[str, DeviceArray | str], dict[str, str]]:
    """The tensors and the metadata. A tensor of a type that we lack has the name of that in place of an array."""
    prefix = read(file, 0, 9)
    size = int.from_bytes(prefix[:8], "little")
    if len(prefix) < 9:
        raise wrong_format(file, f"it is truncated: it has only {file.nbytes} bytes")
    too_large = f"its header is too large: {size} bytes are over the limit of 100 MB"
    if prefix[8] not in b"{ \t\r\n":
        detail = too_large if size > LARGEST_HEADER else "its header is not a JSON object"
        raise wrong_format(file, f"it is not a safetensors file; {detail}")
    if size > LARGEST_HEADER:
        raise wrong_format(file, too_large)
    if 8 + size > file.nbytes:
        raise bad_file(file, f"it is truncated: its header ends at byte {8 + size}, but the file at {file.nbytes}")
    text, table = read(file, 8, size), _TensorTable(file, 8 + size, _dtype_of)
    tensors = parse_object(file, text, "its header", object_hook=table.convert)
    if table.key_count != text.count(b":"):  # Each key has one, so only then can a key have been repeated.
        parse_object(file, text, "its header", object_pairs_hook=without_duplicates)
    metadata = tensors.pop(_METADATA, None)
    if metadata is not None and not (type(metadata) is dict and all(type(text) is str for text in metadata.values())):
        raise bad_file(file, f"its {_METADATA} is not an object of strings")
    table.finish(tensors)
    return tensors, metadata or {}


def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so such a file has no one meaning."""
    if len(members := dict(pairs)) != len(pairs):
        (key, _), = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the duplicate key {brief(key)}")
    return members


def parse_object(file: Buffer, text: bytearray, what: str, **hooks: Any) -> dict[str, Any]:
    """A JSON object, which may be padded. `what` names it in messages, and `hooks` are for json.loads()."""
    try:
        result = json.loads((text.rstrip(b"\0") if text.endswith(b"\0") else text).decode(), **hooks)
    except RecursionError:
        raise bad_file(file, f"{what} is JSON that is nested too deeply") from None
    except ValueError as error:
        raise bad_file(file, f"{what} is not valid JSON: {error}") from None
    if type(result) is not dict:
        raise bad_file(file, f"{what} is not a JSON object")
    return result


def _dtype_of(code: str) -> DType | None:
    return named(_TYPES[code]) if code in _TYPES else None


@functools.lru_cache(maxsize=64)  # NumPy works out a type's name in Python, each time.
def _code_of(dtype: DType) -> str | None:
    return _CODES.get(dtype.name)


def make_header(
    arrays: dict[str, DeviceArray | HostArray], metadata: Mapping[str, str] | None
) -> tuple[bytes, list[DeviceArray | HostArray]]:
    """Also returns the arrays in the order of their bytes. The widest types come first, which aligns them all."""
    table: dict[str, Any] = dict.fromkeys(arrays)
    if _METADATA in table:
        raise InvalidArgumentError(f"a tensor cannot be named {_METADATA!r}; pass metadata=")
    if metadata is not None:
        if not isinstance(metadata, Mapping) or not all(isinstance(x, str) for pair in metadata.items() for x in pair):
            raise TypeError(f"metadata must map strings to strings, but is {reprlib.repr(metadata)}")
        table = {_METADATA: dict(metadata), **table}
    ordered = sorted(arrays.items(), key=lambda item: -item[1].dtype.itemsize)
    end = 0
    for name, array in ordered:
        if not (code := _code_of(array.dtype)):
            raise ArgumentTypeError(f"tensors[{name!r}]: cannot save the type {array.dtype} in a safetensors file")
        table[name] = {"dtype": code, "shape": array.shape, "data_offsets": (end, end := end + array.nbytes)}
    text = json.dumps(table, ensure_ascii=False, check_circular=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > LARGEST_HEADER:
        raise InvalidArgumentError(f"the header would have {len(text)} bytes, which is over the limit of 100 MB")
    return len(text).to_bytes(8, "little") + text, [array for _, array in ordered]
