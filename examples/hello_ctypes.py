"""Sends bytes to a device and back, with only Python's standard library and libgpuferry.so.0.

usage: hello_ctypes.py [DEVICE]
"""

from __future__ import annotations

import ctypes
import sys
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p

ferry = ctypes.CDLL("libgpuferry.so.0")  # Found on the loader's path, such as LD_LIBRARY_PATH.
ferry.ferry_last_error.restype = c_char_p


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(ferry.ferry_last_error().decode(errors="replace"))


def there_and_back(device: bytes | None, sent: bytes) -> bytes:
    # ctypes passes a bare integer as a C int, so each argument is given its type.
    ctx, stream, first, second = (c_void_p() for _ in range(4))
    size, start, no_flags = c_size_t(len(sent)), c_size_t(0), c_uint32(0)
    got = ctypes.create_string_buffer(len(sent))
    with ExitStack() as cleanup:
        check(ferry.ferry_ctx_make(device, no_flags, byref(ctx)))  # None is the best device.
        cleanup.callback(ferry.ferry_ctx_release, ctx)
        check(ferry.ferry_stream_make(ctx, no_flags, byref(stream)))
        cleanup.callback(ferry.ferry_stream_release, stream)
        for buffer in first, second:
            check(ferry.ferry_buffer_alloc(ctx, size, no_flags, byref(buffer)))
            cleanup.callback(ferry.ferry_buffer_release, buffer)

        try:
            check(ferry.ferry_buffer_write_async(first, start, sent, size, stream))
            check(ferry.ferry_buffer_copy_async(second, start, first, start, size, stream))
            check(ferry.ferry_buffer_read_async(got, second, start, size, stream))
        finally:  # Nothing else keeps `sent` and `got` alive for the queued work.
            check(ferry.ferry_stream_sync(stream))
    return got.raw


if __name__ == "__main__":
    text = b"There and back again"
    try:
        result = there_and_back(sys.argv[1].encode() if sys.argv[1:] else None, text)
    except RuntimeError as error:
        sys.exit(str(error))
    if result != text:
        sys.exit(f"sent {text!r}, but got {result!r}")
    print(result.decode())  # Prints: There and back again
