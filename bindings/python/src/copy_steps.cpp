#include "copy_steps.hpp"

#include <algorithm>

namespace ferry::python {
namespace {

/// False if NumPy's memory is also in a read-only wrap. Only a writable wrap can write it then.
bool copy_flat(const Array &to, const Array &from) {
  const size_t size = to.nbytes();
  const ferry_status status = without_gil([&] {
    if (!from.memory)
      return ferry_buffer_write(to.memory->handle, to.offset, from.host, size);
    if (!to.memory)
      return ferry_buffer_read(to.host, from.memory->handle, from.offset, size);
    return ferry_buffer_copy(to.memory->handle, to.offset, from.memory->handle, from.offset, size);
  });
  if (status == FERRY_ERR_READ_ONLY && !to.memory)
    return false;
  check(status);
  Keeper::end_overwritten_loans();
  return true;
}

const Context &context_of(const Array &to, const Array &from) noexcept {
  return (to.memory ? to : from).memory->context;
}

/// The shapes agree, the library can convert the types, and at least one end has a context.
void move(Array &&to, Array &&from, const Stream *stream) {
  if (stream || !move_if_flat(to, from))
    run_on(stream, context_of(to, from), [&](const Stream &on) { queue_copy(to, from, on); });
}

/// The type that NumPy is given in place of the source's. The library does the rest, since NumPy has few
/// conversions from bfloat16 and fp8.
Type source_for_numpy(const Type &from, const Type &to) {
  if (from.code == 0)
    return from;
  if (Type native = to.native(); native.code != 0)
    return native;
  return Type::of(from_python("gpuferry._types", "widened")(from.dtype));
}

/// The type that NumPy is to make. If it need only swap bytes, the library converts.
Type result_of_numpy(const Type &from, const Type &to) {
  const Type native = from.native();
  return to.code != 0 && native.code != 0 ? native : to;
}

/// NumPy swaps bytes in copies of the whole array, which a file may be too large for. Returns false, having
/// done nothing, unless the arrays are large, are numbers, and one is in a file.
bool swap_in_slices(const Array &to, const Array &from, const Context &context, const Stream *stream) {
  constexpr int64_t slice_bytes = 4 << 20;
  const auto in_file = [](const Array &array) { return array.memory && array.memory->file; };
  if (from.nbytes() <= slice_bytes || (!in_file(to) && !in_file(from)) || to.shape != from.shape ||
      to.type.native().code == 0 || from.type.native().code == 0)
    return false;
  int overlap = 0;
  if (in_file(to) && in_file(from))
    check(ferry_buffer_overlaps(to.memory->handle, from.memory->handle, &overlap));
  if (overlap != 0)
    return false;
  const Dims &strides = (in_file(from) ? from : to).strides;
  const auto slowness = [&](size_t axis) { return from.shape[axis] == 1 ? -1 : std::abs(strides[axis]); };
  size_t axis = 0;
  for (size_t other = 1; other < strides.size(); ++other)
    axis = slowness(other) > slowness(axis) ? other : axis;
  const int64_t count = from.shape[axis], step = std::max<int64_t>(slice_bytes / (from.nbytes() / count), 1);
  for (int64_t first = 0; first < count; first += step) {
    Array into = to, slice = from;
    for (Array *array : {&into, &slice}) {
      array->advance(first * array->strides[axis]);
      array->shape[axis] = std::min(step, count - first);
    }
    if (!swap_in_slices(into, slice, context, stream))
      move(into.memory ? std::move(into) : into.wrapped(stream ? stream->context : context),
           converted_by_numpy(slice, to.type, context), stream);
  }
  return true;
}

/// With `by_field`, the padding of a record is left as it is.
void copy_whole(Array &to, Array &from, const Context &context, const Stream *stream, bool by_field) {
  if (needs_numpy(to.type, from.type))
    from = converted_by_numpy(from, to.type, context);
  if (!to.memory && !from.memory)
    to = to.wrapped(stream ? stream->context : context);
  if (to.type.code == 0 && by_field)
    for_each_field(to, from,
                   [&](Array &&into, Array &&field) { move(std::move(into), std::move(field), stream); });
  else
    move(std::move(to), std::move(from), stream);
}

bool belongs(const Stream &stream, const Array &array) noexcept {
  return array.memory && static_cast<ferry_ctx *>(array.memory->context) == stream.context;
}

} // namespace

Context context_for(const Array &to, const Array &from, const Stream *stream) {
  if (!to.memory && !from.memory)
    return stream ? stream->context : nb::cast<Context>(nb::type<Context>()("host"));
  to.memory ? check_stream(stream, to, from) : check_stream(stream, from, to);
  return context_of(to, from);
}

void check_stream(const Stream *stream, const Context &context, const Array &other) {
  if (stream && static_cast<ferry_ctx *>(stream->context) != context && !belongs(*stream, other))
    fail_mismatch("the stream belongs to neither end of the copy", context, stream->context);
}

void check_stream(const Stream *stream, const Array &own, const Array &other) {
  if (!own.memory->file || other.memory)
    check_stream(stream, own.memory->context, other);
}

bool fit(Operand &dst, Operand &src) {
  dst.array.check_writable("the destination");
  if (src.array.nbytes() == 0)
    return false;
  dst.raw || src.raw ? fit_bytes(dst, src) : fit_shapes(dst, src);
  return dst.array.nbytes() != 0;
}

bool flat(const Array &to, const Array &from) {
  const auto both = [&](Order order) { return to.contiguous(order) && from.contiguous(order); };
  return to.shape == from.shape && to.type.same(from.type) && (both(Order::c) || both(Order::fortran));
}

Array converted_by_numpy(const Array &from, const Type &type, const Context &context) {
  from_python("gpuferry._convert", "check_convertible")(from.type.dtype, type.dtype);
  const Array copy = Array::allocate_numpy(from.packed(source_for_numpy(from.type, type)));
  if (copy.nbytes() != 0)
    move(Array(copy), from.memory ? Array(from) : from.wrapped(context), nullptr);
  const Type wanted = result_of_numpy(from.type, type);
  Array result = Array::of_numpy(from_python("gpuferry._convert", "convert")(copy.numpy_array, wanted.dtype));
  if (!result.type.same(wanted))
    fail(FERRY_ERR_INVALID,
         text("the type {} has no unit; give one, such as {}", wanted.dtype, result.type.dtype));
  return result;
}

bool has_gaps(const Type &type) {
  return type.code == 0 && nb::cast<bool>(from_python("gpuferry._types", "has_gaps")(type.dtype));
}

void split_into_words(Array &array, size_t first) {
  const int64_t size = array.type.size, word = std::min<int64_t>(size & -size, 8);
  squeeze(array, first); // That makes room for one more dimension.
  array.shape.push_back(size / word);
  array.strides.push_back(word);
  array.type.size = word;
  array.type.code = word == 8 ? FERRY_U64 : word == 4 ? FERRY_U32 : word == 2 ? FERRY_U16 : FERRY_U8;
}

ferry_array descriptor(const Array &array) noexcept {
  return {array.memory->handle,
          static_cast<size_t>(array.offset),
          array.type.code,
          static_cast<uint32_t>(array.shape.size()),
          array.shape.data(),
          array.strides.data(),
          0};
}

ferry_status wait_for_turn(const Array &array, ferry_access access, const Context &context,
                           std::span<const int64_t> rows) {
  if (array.memory)
    return array.outcome(access, rows);
  if (!Keeper::any_loans())
    return FERRY_OK;
  return array.wrapped(context).outcome(access, rows);
}

bool move_if_flat(const Array &to, const Array &from) {
  check(wait_for_turn(from, FERRY_IN, context_of(to, from)));
  check(wait_for_turn(to, FERRY_OUT, context_of(to, from)));
  return flat(to, from) && copy_flat(to, from);
}

void queue_copy(Array &to, Array &from, const Stream &stream) {
  to.wrap_for_call(stream.context);
  from.wrap_for_call(stream.context);
  if (flat(to, from)) {
    check(allocating([&] {
      return ferry_buffer_copy_async(to.memory->handle, to.offset, from.memory->handle, from.offset,
                                     to.nbytes(), stream.handle);
    }));
  } else {
    if (to.type.code == 0) {
      broadcast(from, to.shape);
      split_into_words(to);
      split_into_words(from);
    }
    const ferry_array dst = descriptor(to), src = descriptor(from);
    check(allocating([&] { return ferry_array_copy_async(&dst, &src, stream.handle); }));
  }
  to.lend(stream, FERRY_OUT);
  from.lend(stream, FERRY_IN);
}

void copy(Operand &&dst, Operand &&src, const Context &context, const Stream *stream, bool fresh) {
  if (!fit(dst, src))
    return;
  Array &to = dst.array, &from = src.array;
  if (!needs_numpy(to.type, from.type) || !swap_in_slices(to, from, context, stream))
    copy_whole(to, from, context, stream, !fresh && !dst.raw && !src.raw);
  dst.note_queued(stream);
  src.note_queued(stream);
}

} // namespace ferry::python
