// The steps of a copy, which plain copies, indexed copies and batches share.
#pragma once

#include "operand.hpp"

namespace ferry::python {

/// The context of a copy: the destination's, else the source's, else the stream's, else that of "host".
/// A stream must belong to an end, if either has a context.
Context context_for(const Array &to, const Array &from, const Stream *stream);
/// Raises unless the stream is of `context`, or of `other`'s.
void check_stream(const Stream *stream, const Context &context, const Array &other);
/// The same for `own`'s context, except that any stream can copy between a file and NumPy's memory.
void check_stream(const Stream *stream, const Array &own, const Array &other);
/// Checks that the destination can be written, and makes the shapes agree. False if there is nothing to copy.
bool fit(Operand &dst, Operand &src);

/// Whether the copy is that of one range of bytes.
bool flat(const Array &to, const Array &from);
/// Whether only NumPy can convert between the two.
inline bool needs_numpy(const Type &to, const Type &from) {
  return (to.code == 0 || from.code == 0) && !to.same(from);
}
/// Has NumPy convert what the library cannot. That waits for the source, even with a stream.
Array converted_by_numpy(const Array &from, const Type &type, const Context &context);
/// A record of NumPy's `array[["x", "z"]]` has gaps, which hold the other fields.
bool has_gaps(const Type &type);

/// Calls `visit(to, from)` for the arrays, which are of one type, or if that has gaps, for each field.
void for_each_field(const Array &to, const Array &from, const auto &visit) {
  if (to.nbytes() == 0)
    return;
  if (!has_gaps(to.type))
    return visit(Array(to), Array(from));
  for (const nb::handle name : to.type.dtype.attr("names")) {
    Array ends[] = {to, from};
    for (Array &end : ends)
      end.advance(end.index(name));
    for_each_field(ends[0], ends[1], visit);
  }
}

/// For a type that the library does not know: each element becomes a row of the widest words that fit.
/// Axes before `first` are left as they are, and the others of length 1 are removed.
void split_into_words(Array &array, size_t first = 0);
/// It points into `array`.
ferry_array descriptor(const Array &array) noexcept;

/// A call without a stream does its waiting first, so that Ctrl-C leaves nothing queued. See
/// Array::outcome().
[[nodiscard]] ferry_status wait_for_turn(const Array &array, ferry_access access, const Context &context,
                                         std::span<const int64_t> rows = {});
/// Waits for the turn of a copy without a stream. Returns whether it could then be made with one blocking
/// call. At least one end has a context.
bool move_if_flat(const Array &to, const Array &from);
/// The shapes agree, and the library can convert the types.
void queue_copy(Array &to, Array &from, const Stream &stream);

/// All the steps.
/// @param context That of an end, if either has one.
/// @param fresh   The destination is new, so whole records may be written.
void copy(Operand &&dst, Operand &&src, const Context &context, const Stream *stream, bool fresh);

} // namespace ferry::python
