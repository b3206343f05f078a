#include "api/checks.hpp"

namespace ferry::api {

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
  return access == FERRY_IN ? Access::read : access == FERRY_OUT ? Access::write : Access::read_write;
}

void check_may_block() {
  if (inside_host_function())
    fail(FERRY_ERR_INVALID,
         "a blocking call is not allowed inside a host function, which it might wait for; ",
         "queue the work with an _async call instead");
}

void fail_mismatch(const Stream &stream, const Context &expected, const Context &other) {
  fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a stream of ", expected.description(),
       &other == &expected ? "" : concat(" or of ", other.description()), ", but got one of ",
       stream.context().description());
}

} // namespace ferry::api
