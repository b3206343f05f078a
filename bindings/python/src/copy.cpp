#include "copy.hpp"

#include <algorithm>

namespace ferry::python {
namespace {

template <class T>
const T *instance(nb::handle object) noexcept {
  static const nb::handle type = nb::type<T>();
  return object.type().is(type) && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

Operand resolve(nb::handle object, Use use, nb::handle dtype) {
  if (const auto *array = instance<Array>(object))
    return {*array, false};
  if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(numpy().ndarray.ptr())))
    return {Array::of_numpy(object), false};
  if (const auto *buffer = instance<Buffer>(object))
    return {buffer->bytes, true};
  const nb::object found = from_python("gpuferry._import", "resolve")(object, static_cast<int>(use), dtype);
  const nb::object array = found[0], finish = found[2];
  const auto *ours = instance<Array>(array);
  Operand operand(ours ? *ours : Array::of_numpy(array), nb::cast<bool>(found[1]));
  if (!finish.is_none())
    operand.finish = finish;
  return operand;
}

// ---- Making the two ends agree ----

void retype(Array &array, const Layout &like) {
  static_cast<Layout &>(array) = {like.type, like.shape, Order::c};
}

[[noreturn]] void fail_too_large(const Operand &dst, const Operand &src) {
  const auto size = [](const Operand &end) {
    return end.raw ? text("{} bytes", end.array.nbytes())
                   : text("{} bytes ({} elements, shape {})", end.array.nbytes(), end.array.count(),
                          to_tuple(end.array.shape));
  };
  fail(FERRY_ERR_RANGE, "source too large: " + size(src) + ", but the destination holds " + size(dst));
}

/// Bytes with no type stand for the other end's elements, in C order, and need not fill the destination.
void fit_bytes(Operand &dst, Operand &src) {
  Array &to = dst.array, &from = src.array;
  if (from.nbytes() > to.nbytes())
    fail_too_large(dst, src);
  if (src.raw && from.nbytes() == to.nbytes())
    return retype(from, to);
  if (!to.contiguous(Order::c))
    fail(FERRY_ERR_INVALID, text("{} bytes do not fill the destination's {}, which are not in C order",
                                 from.nbytes(), to.nbytes()));
  retype(to, from);
}

void squeeze(Layout &layout) {
  size_t kept = 0;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1) {
      layout.shape[kept] = layout.shape[axis];
      layout.strides[kept++] = layout.strides[axis];
    }
  }
  layout.shape.resize(kept);
  layout.strides.resize(kept);
}

bool broadcasts(const Dims &to, const Dims &from) noexcept {
  const auto fits = [](int64_t have, int64_t want) { return have == want || have == 1; };
  const auto rest = std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend(), fits).first;
  return std::all_of(rest, from.rend(), [](int64_t count) { return count == 1; });
}

/// As NumPy broadcasts. As in Numba, shapes that differ only in dimensions of 1 also agree.
void fit_shapes(Operand &dst, Operand &src) {
  Array &to = dst.array, &from = src.array;
  if (to.shape == from.shape)
    return;
  if (broadcasts(to.shape, from.shape)) {
    const ptrdiff_t extra = std::max<ptrdiff_t>(0, std::ssize(from.shape) - std::ssize(to.shape));
    from.shape.erase(from.shape.begin(), from.shape.begin() + extra);
    from.strides.erase(from.strides.begin(), from.strides.begin() + extra);
    return;
  }
  if (from.count() > to.count())
    fail_too_large(dst, src);
  const nb::tuple wanted = to_tuple(to.shape), given = to_tuple(from.shape);
  squeeze(to);
  squeeze(from);
  if (to.shape != from.shape)
    fail(FERRY_ERR_INVALID,
         text("a source of shape {} does not broadcast to the destination's {}", given, wanted));
}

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

// ---- Copying ----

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
  Array *const lent = !to.memory ? &to : !from.memory ? &from : nullptr;
  if (lent)
    *lent = lent->wrapped(stream.context);
  if (flat(to, from)) {
    check(without_gil([&] {
      return ferry_buffer_copy_async(to.memory->handle, to.offset, from.memory->handle, from.offset,
                                     to.nbytes(), stream.handle);
    }));
  } else {
    if (to.type.code == 0)
      split_into_words(to, from);
    const ferry_array dst = descriptor(to), src = descriptor(from);
    check(without_gil([&] { return ferry_array_copy_async(&dst, &src, stream.handle); }));
  }
  if (lent)
    lent->memory->keeper->lend(stream.handle);
}

void copy_flat(const Array &to, const Array &from) {
  const size_t size = to.nbytes();
  check(without_gil([&] {
    if (!from.memory)
      return ferry_buffer_write(to.memory->handle, to.offset, from.host, size);
    if (!to.memory)
      return ferry_buffer_read(to.host, from.memory->handle, from.offset, size);
    return ferry_buffer_copy(to.memory->handle, to.offset, from.memory->handle, from.offset, size);
  }));
}

/// A call without a stream does its waiting first, so that Ctrl-C leaves nothing queued.
void wait_for_turn(const Array &array, ferry_access access, const Context &context) {
  if (array.memory)
    array.wait(access);
  else if (Keeper::any_loans())
    array.wrapped(context).wait(access);
}

/// The shapes agree, the library can convert the types, and at least one end has a context.
void move(Array to, Array from, const Stream *stream) {
  if (stream)
    return queue_copy(to, from, *stream);
  const Context context = (to.memory ? to : from).memory->context;
  wait_for_turn(from, FERRY_IN, context);
  wait_for_turn(to, FERRY_OUT, context);
  if (flat(to, from))
    return copy_flat(to, from);
  run_on(nullptr, context, [&](const Stream &spare) { queue_copy(to, from, spare); });
}

/// The type that NumPy is given in place of `own`, to convert to or from `other`. The library does the rest,
/// since NumPy would not saturate, and takes bfloat16 for a record of an integer.
Type for_numpy(const Type &own, const Type &other) {
  if (own.code == 0)
    return own;
  if (Type native = other.native(); native.code != 0)
    return native;
  return own.code == FERRY_BF16 ? Type::named(nb::str("float64")) : own;
}

/// Has NumPy convert what the library cannot. That waits for the source, even with a stream.
Array converted_by_numpy(const Array &from, const Type &type, const Context &context) {
  const Array copy = Array::allocate_numpy(from.packed(for_numpy(from.type, type)));
  move(copy, from.memory ? from : from.wrapped(context), nullptr);
  const Type wanted = for_numpy(type, from.type);
  Array result = Array::of_numpy(copy.numpy_array.attr("astype")(wanted.dtype));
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
    return move(to, from, stream);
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
void copy(Operand dst, Operand src, const Array &ours, const Stream *stream, bool fresh) {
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

Operand::Operand(nb::handle object, Use use, nb::handle dtype) : Operand(resolve(object, use, dtype)) {}

void copy_in(const Array &dst, bool raw, nb::handle source, const Stream *stream) {
  Operand src(source, Use::read, raw ? nb::none() : dst.type.dtype);
  check_stream(stream, dst.memory->context, src.array);
  copy({dst, raw}, std::move(src), dst, stream, false);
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
    std::vector<Keeper *> loans;
    nb::list described;
    for (Operand &end : ends) {
      if (!end.array.memory) {
        end.array = end.array.wrapped(on.context);
        loans.push_back(end.array.memory->keeper);
      }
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
    for (Keeper *keeper : loans)
      keeper->lend(on.handle);
  });
  for (const Operand &end : ends)
    if (end.finish.is_valid())
      end.finish(stream ? nb::cast(Stream(*stream)) : nb::none());
}

Array to_device(const Context &context, nb::handle source, nb::handle dtype, const Stream *stream,
                uint32_t flags) {
  Operand src(source, Use::read, dtype);
  src.raw = false;
  check_stream(stream, context, src.array);
  Type type = (dtype.is_none() ? src.array.type : Type::named(dtype)).native();
  if (type.code == 0 && !dtype.is_none()) // "U" and "datetime64" take their length or unit from the source.
    type = Type::of(numpy().empty(0, src.array.type.dtype).attr("astype")(type.dtype).attr("dtype"));
  const bool its_own = stream && static_cast<ferry_ctx *>(stream->context) == context;
  Array result = Array::allocate(context, src.array.packed(type), its_own ? stream : nullptr, flags);
  copy({result, false}, std::move(src), result, stream, true);
  return result;
}

} // namespace ferry::python
