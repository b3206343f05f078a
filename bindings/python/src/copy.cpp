#include "copy.hpp"

#include "copy_steps.hpp"

namespace ferry::python {

void copy_in(const Array &dst, bool raw, nb::handle source, const Stream *stream) {
  Operand src(source, Use::read, raw ? nb::none() : dst.type.dtype);
  check_stream(stream, dst, src.array);
  // The usual case has nothing to fit or convert, and so needs no copy of `dst` to change.
  const bool as_it_is = !stream && !dst.readonly && dst.type.code != 0 && dst.nbytes() != 0 &&
                        !src.finish.is_valid() && flat(dst, src.array);
  if (!as_it_is || !move_if_flat(dst, src.array))
    copy({dst, raw}, std::move(src), dst.memory->context, stream, false);
}

void assign(const Array &dst, nb::handle value) {
  Operand src(value, Use::assign, dst.type.dtype);
  Operand target(dst, false);
  check_assignable(target, src);
  copy(std::move(target), std::move(src), dst.memory->context, nullptr, false);
}

nb::object copy_out(const Array &src, bool raw, nb::handle out, const Stream *stream) {
  const bool fresh = out.is_none();
  Operand dst = fresh ? Operand(Array::allocate_numpy(src), false) : Operand(out, Use::write);
  check_stream(stream, src, dst.array);
  nb::object result = fresh ? dst.array.numpy_array : nb::borrow(out);
  copy(std::move(dst), {src, raw}, src.memory->context, stream, fresh);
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
        split_into_words(end.array);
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
    end.note_queued(stream);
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
  copy({result, false}, std::move(src), context, stream, true);
  return result;
}

} // namespace ferry::python
