#include "copy.hpp"

#include <algorithm>

namespace ferry::python {
namespace {

/// For a type that the library does not know: each element becomes a row of the widest words that fit.
void split_into_words(Array &to, Array &from) {
  const size_t missing = to.shape.size() - from.shape.size();
  from.strides.insert(from.strides.begin(), missing, 0);
  from.shape.insert(from.shape.begin(), missing, 1);
  for (size_t axis = 0; axis < to.shape.size(); ++axis)
    if (std::exchange(from.shape[axis], to.shape[axis]) == 1)
      from.strides[axis] = 0;

  const int64_t size = to.type.size, word = std::min<int64_t>(size & -size, 8);
  for (Array *array : {&to, &from}) {
    squeeze(*array); // That makes room for one more dimension.
    array->shape.push_back(size / word);
    array->strides.push_back(word);
    array->type.size = word;
    array->type.code = word == 8 ? FERRY_U64 : word == 4 ? FERRY_U32 : word == 2 ? FERRY_U16 : FERRY_U8;
  }
}

bool flat(const Array &to, const Array &from) {
  const auto both = [&](Order order) { return to.contiguous(order) && from.contiguous(order); };
  return to.shape == from.shape && to.type.same(from.type) && (both(Order::c) || both(Order::fortran));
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

void queue_copy(Array &to, Array &from, const Stream &stream) {
  to.wrap_for_call(stream.context);
  from.wrap_for_call(stream.context);
  if (flat(to, from)) {
    check(allocating([&] {
      return ferry_buffer_copy_async(to.memory->handle, to.offset, from.memory->handle, from.offset,
                                     to.nbytes(), stream.handle);
    }));
  } else {
    if (to.type.code == 0)
      split_into_words(to, from);
    const ferry_array dst = descriptor(to), src = descriptor(from);
    check(allocating([&] { return ferry_array_copy_async(&dst, &src, stream.handle); }));
  }
  to.lend(stream, FERRY_OUT);
  from.lend(stream, FERRY_IN);
}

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

/// A call without a stream does its waiting first, so that Ctrl-C leaves nothing queued.
void wait_for_turn(const Array &array, ferry_access access, const Context &context) {
  if (array.memory)
    array.wait(access);
  else if (Keeper::any_loans())
    array.wrapped(context).wait(access);
}

const Context &context_of(const Array &to, const Array &from) noexcept {
  return (to.memory ? to : from).memory->context;
}

/// Waits for the turn of a copy without a stream. Returns whether it could then be made with one blocking
/// call.
bool move_if_flat(const Array &to, const Array &from) {
  wait_for_turn(from, FERRY_IN, context_of(to, from));
  wait_for_turn(to, FERRY_OUT, context_of(to, from));
  return flat(to, from) && copy_flat(to, from);
}

/// The shapes agree, the library can convert the types, and at least one end has a context.
void move(Array &&to, Array &&from, const Stream *stream) {
  if (stream || !move_if_flat(to, from))
    run_on(stream, context_of(to, from), [&](const Stream &on) { queue_copy(to, from, on); });
}

/// The type that NumPy is given in place of `own`, to convert to or from `other`. The library does the rest,
/// since NumPy would not saturate, and has few conversions for bfloat16.
Type for_numpy(const Type &own, const Type &other) {
  if (own.code == 0)
    return own;
  if (Type native = other.native(); native.code != 0)
    return native;
  return own.code == FERRY_BF16 ? Type::named(nb::str("float64")) : own;
}

/// Has NumPy convert what the library cannot. That waits for the source, even with a stream.
Array converted_by_numpy(const Array &from, const Type &type, const Context &context) {
  from_python("gpuferry._convert", "check_convertible")(from.type.dtype, type.dtype);
  const Array copy = Array::allocate_numpy(from.packed(for_numpy(from.type, type)));
  move(Array(copy), from.memory ? Array(from) : from.wrapped(context), nullptr);
  const Type wanted = for_numpy(type, from.type);
  Array result = Array::of_numpy(from_python("gpuferry._convert", "convert")(copy.numpy_array, wanted.dtype));
  if (!result.type.same(wanted))
    fail(FERRY_ERR_INVALID,
         text("the type {} has no unit; give one, such as {}", wanted.dtype, result.type.dtype));
  return result;
}

/// A record of NumPy's `array[["x", "z"]]` has gaps, which hold the other fields.
bool has_gaps(const Type &type) {
  return type.code == 0 && nb::cast<bool>(from_python("gpuferry._types", "has_gaps")(type.dtype));
}

void move_fields(const Array &to, const Array &from, const Stream *stream) {
  if (to.nbytes() == 0)
    return;
  if (!has_gaps(to.type))
    return move(Array(to), Array(from), stream);
  for (const nb::handle name : to.type.dtype.attr("names")) {
    Array ends[] = {to, from};
    for (Array &end : ends) {
      const int64_t moved = end.index(name);
      if (end.memory)
        end.offset += moved;
      else
        end.host += moved;
    }
    move_fields(ends[0], ends[1], stream);
  }
}

bool belongs(const Stream &stream, const Array &array) noexcept {
  return array.memory && static_cast<ferry_ctx *>(array.memory->context) == stream.context;
}

void check_stream(const Stream *stream, const Context &context, const Array &other) {
  if (stream && static_cast<ferry_ctx *>(stream->context) != context && !belongs(*stream, other))
    fail_mismatch("the stream belongs to neither end of the copy", context, stream->context);
}

/// @param ours  The array whose method was called, which is one of the two.
/// @param fresh The destination is new, so whole records may be written.
void copy(Operand &&dst, Operand &&src, const Array &ours, const Stream *stream, bool fresh) {
  dst.array.check_writable("the destination");
  if (src.array.nbytes() == 0)
    return;
  dst.raw || src.raw ? fit_bytes(dst, src) : fit_shapes(dst, src);
  Array &to = dst.array, &from = src.array;
  if (to.nbytes() == 0)
    return;
  if ((to.type.code == 0 || from.type.code == 0) && !to.type.same(from.type)) {
    from = converted_by_numpy(from, to.type, ours.memory->context);
    if (!to.memory)
      to = to.wrapped(stream ? stream->context : ours.memory->context);
  }
  if (to.type.code == 0 && !fresh && !dst.raw && !src.raw)
    move_fields(to, from, stream);
  else
    move(std::move(to), std::move(from), stream);
  for (const Operand *end : {&dst, &src})
    if (end->finish.is_valid())
      end->finish(stream ? nb::cast(Stream(*stream)) : nb::none());
}

} // namespace

void copy_in(const Array &dst, bool raw, nb::handle source, const Stream *stream) {
  Operand src(source, Use::read, raw ? nb::none() : dst.type.dtype);
  check_stream(stream, dst.memory->context, src.array);
  // The usual case has nothing to fit or convert, and so needs no copy of `dst` to change.
  const bool as_it_is = !stream && !dst.readonly && dst.type.code != 0 && dst.nbytes() != 0 &&
                        !src.finish.is_valid() && flat(dst, src.array);
  if (!as_it_is || !move_if_flat(dst, src.array))
    copy({dst, raw}, std::move(src), dst, stream, false);
}

void assign(const Array &dst, nb::handle value) {
  Operand src(value, Use::assign, dst.type.dtype);
  Operand target(dst, false);
  check_assignable(target, src);
  copy(std::move(target), std::move(src), dst, nullptr, false);
}

nb::object copy_out(const Array &src, bool raw, nb::handle out, const Stream *stream) {
  const bool fresh = out.is_none();
  Operand dst = fresh ? Operand(Array::allocate_numpy(src), false) : Operand(out, Use::write);
  check_stream(stream, src.memory->context, dst.array);
  nb::object result = fresh ? dst.array.numpy_array : nb::borrow(out);
  copy(std::move(dst), {src, raw}, src, stream, fresh);
  return result;
}

void queue_message(const nb::list &pairs, const Stream *stream, const Context &host, nb::handle queue) {
  std::vector<Operand> ends;
  for (const nb::handle pair : pairs) {
    const bool written = nb::cast<ferry_access>(pair[1]) == FERRY_OUT;
    const Operand &end = ends.emplace_back(nb::object(pair[0]), written ? Use::write : Use::read);
    if (written)
      end.array.check_writable("the destination");
    if (written && has_gaps(end.array.type))
      fail(FERRY_ERR_INVALID, "a message would overwrite the gaps in the destination's records");
    // Any other wait could raise a failure that the other rank has to be told of.
    if (!stream && end.array.memory && end.array.memory->shared)
      end.array.wait(written ? FERRY_OUT : FERRY_IN);
  }
  const Array &first = ends.front().array, &last = ends.back().array;
  const Context context = first.memory ? first.memory->context : last.memory ? last.memory->context : host;
  if (first.memory && last.memory)
    check_stream(stream, context, last);

  run_on(stream, context, [&](const Stream &on) {
    std::vector<ferry_array> descriptors;
    descriptors.reserve(ends.size());
    nb::list described;
    for (Operand &end : ends) {
      end.array.wrap_for_call(on.context);
      nb::object type_name = nb::none();
      if (end.array.type.code == 0) {
        type_name = nb::str(nb::handle(end.array.type.dtype));
        Array twin = end.array;
        split_into_words(end.array, twin);
      }
      described.append(
          nb::make_tuple(reinterpret_cast<uintptr_t>(&descriptors.emplace_back(descriptor(end.array))),
                         end.raw ? nb::cast(end.array.nbytes()) : nb::none(), type_name));
    }
    check(nb::cast<ferry_status>(
        queue(reinterpret_cast<uintptr_t>(static_cast<ferry_stream *>(on.handle)), described)));
    on.note_foreign_work();
    for (size_t index = 0; index < ends.size(); ++index)
      ends[index].array.lend(on, nb::cast<ferry_access>(pairs[index][1]));
  });
  for (const Operand &end : ends)
    if (end.finish.is_valid())
      end.finish(stream ? nb::cast(Stream(*stream)) : nb::none());
}

Array to_device(const Context &context, nb::handle source, nb::handle dtype, const Stream *stream,
                uint32_t flags) {
  Operand src(source, Use::read, dtype);
  if (std::exchange(src.raw, false) && !dtype.is_none())
    give_type(src.array, Type::named(dtype));
  check_stream(stream, context, src.array);
  Type type = (dtype.is_none() ? src.array.type : Type::named(dtype)).native();
  if (type.code == 0 && !type.same(src.array.type) &&
      !dtype.is_none()) // "U" and "datetime64" take their length or unit from the source.
    type = Type::of(numpy().empty(0, src.array.type.dtype).attr("astype")(type.dtype).attr("dtype"));
  const bool its_own = stream && static_cast<ferry_ctx *>(stream->context) == context;
  Array result = Array::allocate(context, src.array.packed(type), its_own ? stream : nullptr, flags);
  copy({result, false}, std::move(src), result, stream, true);
  return result;
}

} // namespace ferry::python
