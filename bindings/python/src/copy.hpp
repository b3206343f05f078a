// Copies between our arrays and anything else.
#pragma once

#include "array.hpp"

namespace ferry::python {

/// As gpuferry._import.Use.
enum class Use { read, write, describe };

/// Any object as one end of a copy.
struct Operand {
  Array array;
  bool raw = false;  // Bytes, which take the type and shape of the other end.
  nb::object finish; // If there is one, it is called with the stream once the copy has been queued.

  /// @param dtype For objects that have none, such as lists.
  Operand(nb::handle object, Use use, nb::handle dtype = nb::none());
  Operand(Array ours, bool is_raw) noexcept : array(std::move(ours)), raw(is_raw) {}
};

void copy_in(const Array &dst, bool raw, nb::handle source, const Stream *stream);
/// Returns `out`, or for None a new NumPy array.
nb::object copy_out(const Array &src, bool raw, nb::handle out, const Stream *stream);
/// Declares each (object, access) pair's memory to `queue(stream, ends)`, which queues a message on it and
/// returns a status. An end is the address of a ferry_array, and its size if it is only bytes with no type.
/// @param host The context for NumPy's memory, if neither a stream nor another end has one.
void queue_message(const nb::list &pairs, const Stream *stream, const Context &host, nb::handle queue);
Array to_device(const Context &context, nb::handle source, nb::handle dtype, const Stream *stream,
                uint32_t flags = 0);

} // namespace ferry::python
