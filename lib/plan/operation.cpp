#include "plan/operation.hpp"

namespace ferry {

bool Operation::is_pageable(const Place &place, const Place &other, size_t size) {
  const bool allocated = place.buffer && !place.buffer->wrapped();
  const bool pinned_flag = place.buffer && (place.buffer->flags() & FERRY_BUFFER_PINNED) != 0;
  if (!other.buffer || other.buffer->on_host())
    return !allocated && !pinned_flag;
  const void *const domain = other.buffer->context().session().pin_domain();
  if (!allocated)
    return !address_index::is_pinned(domain, Range::at(place.address().host, size), footprint);
  return !pinned_flag || place.buffer->context().session().pin_domain() != domain;
}

const Buffer &Operation::allocate(Context &context, size_t size, bool pinned, Pool::WaitPolicy policy) {
  const Ref<Buffer> memory =
      Buffer::allocate(context, size, pinned, stream_ && !pinned ? &stream_->lane() : nullptr, policy);
  footprint.keep(*memory);
  memory->add_use(0, size, Access::write, footprint);
  return *memory; // NOLINT(clang-analyzer-cplusplus.NewDelete): the footprint holds a reference.
}

const Buffer &Operation::temporary(size_t size) {
  return allocate(stream_->context(), size, false, callers_wait_policy());
}

std::optional<driver::Address> Operation::scratch(Engine &engine, size_t size, bool pinned) {
  std::optional<driver::Address> memory;
  attempt([&] {
    memory = allocate(static_cast<Context &>(engine), size, pinned, callers_wait_policy(true)).address();
  });
  return memory;
}

void Operation::run(const char *name, Commands commands, Context &counted_by) {
  const auto [mark, failure] =
      Lane::run_blocking({name, commands, footprint.uses}, counted_by.streamless_tally());
  if (const Stretch told{mark.clock, mark.number - 1, mark.number}; failure)
    address_index::acknowledge({&told, 1});
  failure.check();
}

std::string describe(const Buffer *buffer) {
  if (!buffer)
    return "a raw pointer";
  const bool hosts_own = !buffer->on_host() || buffer->context().caps().host_memory;
  return concat(hosts_own ? "" : "host memory of ", buffer->context().description());
}

} // namespace ferry
