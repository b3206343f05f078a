// Copies between our arrays and anything else.
#pragma once

#include "operand.hpp"

namespace ferry::python {

void copy_in(const Array &dst, bool raw, nb::handle source, const Stream *stream);
/// `dst[...] = value`, which follows NumPy where a copy also takes an empty source, or Numba's shapes.
void assign(const Array &dst, nb::handle value);
/// Returns `out`, or for None a new NumPy array.
nb::object copy_out(const Array &src, bool raw, nb::handle out, const Stream *stream);
/// Declares each (object, access) pair's memory to `queue(stream, ends)`, which queues a message on it and
/// returns a status. An end is the address of a ferry_array, and its size if it is only bytes with no type.
/// @param host The context for NumPy's memory, if neither a stream nor another end has one.
void queue_message(const nb::list &pairs, const Stream *stream, const Context &host, nb::handle queue);
Array to_device(const Context &context, nb::handle source, nb::handle dtype, const Stream *stream,
                uint32_t flags = 0);

} // namespace ferry::python
