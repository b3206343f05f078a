#include "api/checks.hpp"

namespace ferry::api {
namespace {

void check_doubtful(const Buffer &buffer, size_t offset, size_t size, Access access, size_t index,
                    bool for_kernel) {
  if (for_kernel && buffer.in_file())
    buffer.check_not_file(concat("be a kernel's argument, as args[", index, "] is"));
  check_access(buffer, offset, size, access, concat("buffer of args[", index, "]"));
}

} // namespace

void fail_range(const Buffer &buffer, size_t offset, size_t size, std::string_view role) {
  const bool too_much_data = role == "destination" && offset <= buffer.size();
  fail(FERRY_ERR_RANGE, too_much_data ? "source too large: " : "out of range: ", size, " bytes at offset ",
       offset, ", but the ", role, " holds ", buffer.size());
}

void check_raw(const void *pointer, size_t size, const char *name) {
  if (!pointer && size != 0)
    fail(FERRY_ERR_INVALID, name, " is NULL, but the size is ", size);
  if (size > UINTPTR_MAX - reinterpret_cast<uintptr_t>(pointer))
    fail(FERRY_ERR_RANGE, size, " bytes at ", name, " would run past the end of the address space");
}

Access to_access(ferry_access access, std::string_view name) {
  if (access > (FERRY_IN | FERRY_OUT))
    fail(FERRY_ERR_INVALID, name, " is ", access, "; it must be FERRY_IN, FERRY_OUT or FERRY_INOUT");
  static_assert(FERRY_IN == int{1} && FERRY_OUT == int{2}, "as Access has them");
  return access == 0 ? Access::read_write : static_cast<Access>(access);
}

void check_items(const void *items, size_t count, size_t size, const char *name) {
  if (!items && count != 0)
    fail(FERRY_ERR_INVALID, name, " is NULL, but count is ", count);
  if (count > PTRDIFF_MAX / size)
    fail(FERRY_ERR_INVALID, "count is ", count, ", which is more than an array can hold");
}

// These two are on the path of every launch, so they build no name until something is wrong.
Access checked_access(const ferry_arg &arg, size_t index) {
  if (arg.reserved != 0)
    fail(FERRY_ERR_INVALID, "args[", index, "].reserved is ", arg.reserved, "; it must be 0");
  if (arg.access > (FERRY_IN | FERRY_OUT)) [[unlikely]]
    return to_access(arg.access, concat("args[", index, "].access"));
  return to_access(arg.access, {});
}

std::pair<Buffer &, size_t> checked_range(const ferry_arg &arg, size_t index, Access access,
                                          bool for_kernel) {
  const auto *handle = static_cast<const ferry_buffer *>(arg.data);
  Buffer *const found = usable(handle);
  if (!found)
    fail_unusable(handle, Tag::buffer, concat("args[", index, "].data").c_str());
  Buffer &buffer = *found;
  const size_t left = buffer.size() - std::min(arg.offset, buffer.size());
  const size_t size = arg.size == FERRY_WHOLE ? left : arg.size;
  const uint32_t doubtful_flags = FERRY_BUFFER_READ_ONLY | (for_kernel ? FERRY_BUFFER_FILE : 0);
  if (arg.offset > buffer.size() || size > left || (buffer.flags() & doubtful_flags) != 0)
    check_doubtful(buffer, arg.offset, size, access, index, for_kernel);
  if (size == 0 && left != 0)
    fail(FERRY_ERR_INVALID, "args[", index, "].size is 0, which would order nothing, though the buffer has ",
         left, " bytes left; give a size, or FERRY_WHOLE");
  return {buffer, size};
}

BufferArgument checked_buffer_argument(const ferry_arg &arg, size_t index, const char *taker) {
  if (arg.kind != FERRY_ARG_BUFFER)
    fail(FERRY_ERR_INVALID, "args[", index, "].kind is ", arg.kind, "; ", taker,
         " takes only FERRY_ARG_BUFFER");
  const Access access = checked_access(arg, index);
  const auto [buffer, size] = checked_range(arg, index, access, false);
  buffer.context().health().check();
  return {Ref(buffer), arg.offset, size, access};
}

void check_versioned(const void *in, size_t size, size_t least, size_t known, const char *name) {
  constexpr size_t most = 4 * KiB; // More is taken for a field that was never set.
  if (size < least || size > most)
    fail(FERRY_ERR_INVALID, name, "->struct_size is ", size, "; set it to sizeof *", name, ", which is ",
         known);
  for (size_t at = known; at < size; ++at)
    if (static_cast<const char *>(in)[at] != 0)
      fail(FERRY_ERR_UNSUPPORTED, name, " sets a field at byte ", at,
           ", but this version of the library knows ", known, " bytes of it; update gpuferry");
}

void check_may_block() {
  const Caller caller = this_caller;
  if (caller.inside_host_function)
    fail(FERRY_ERR_INVALID,
         "a blocking call is not allowed inside a host function, which it might wait for; ",
         "queue the work with an _async call instead");
  if (caller.inside_bracket())
    fail(FERRY_ERR_INVALID, "a blocking call is not allowed after ferry_stream_begin_native, since it might ",
         "wait for that work; call ferry_stream_end_native first");
}

void fail_mismatch(const Stream &stream, const Context &expected, const Context &other) {
  fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a stream of ", expected.description(),
       &other == &expected ? "" : concat(" or of ", other.description()), ", but got one of ",
       stream.context().description());
}

} // namespace ferry::api
