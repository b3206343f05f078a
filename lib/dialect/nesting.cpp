#include "dialect/nesting.hpp"

#include <pthread.h>

namespace ferry::dialect {
namespace {

/// So few levels fit on any stack, and most sources never have to ask how large theirs is.
constexpr unsigned unchecked_levels = 8;
/// For the next level, and for throwing an exception.
constexpr uintptr_t spare_stack_bytes = 49152;

/// 0 if it is not known.
uintptr_t lowest_stack_address() noexcept {
  pthread_attr_t attributes;
  void *lowest = nullptr;
  if (size_t size = 0; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
  return reinterpret_cast<uintptr_t>(lowest);
}

bool stack_is_low() noexcept {
  thread_local const uintptr_t lowest = lowest_stack_address();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest < spare_stack_bytes;
}

} // namespace

Nesting::Nesting(unsigned &depth, const Token &at) : depth_(depth) {
  if (depth == limit)
    refuse_too_deep(at);
  if (depth >= unchecked_levels && stack_is_low())
    refuse(at,
           "this is nested too deep for the calling thread's stack; move a part into a variable or a helper");
  ++depth;
}

void Nesting::refuse_too_deep(const Token &at) {
  refuse(at, "this is nested more than ", limit, " levels deep; move a part into a variable or a helper");
}

} // namespace ferry::dialect
