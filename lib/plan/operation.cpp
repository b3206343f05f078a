#include "plan/operation.hpp"

#include "file/open_file.hpp"

namespace ferry {
namespace {

/// A batch that has this many pageable buffers is taken to have no others.
constexpr uint8_t most_pageable_answers = 8;

} // namespace

bool Operation::is_pageable(const Place &place, const Place &other, size_t size, Access access) {
  if (place.address().in_file() || other.address().in_file())
    return false;
  const bool allocated = place.buffer && !place.buffer->wrapped();
  const uint32_t flags = place.buffer ? place.buffer->flags() : 0;
  const bool pinned_flag = (flags & FERRY_BUFFER_PINNED) != 0;
  if (!other.buffer || other.buffer->on_host())
    return !allocated && !pinned_flag;
  driver::Session &session = other.buffer->context().session();
  if (allocated)
    return !pinned_flag || place.buffer->context().session().pin_domain() != session.pin_domain();
  const Range bytes = Range::at(place.address().host, size);
  const bool writing = writes(access) && (flags & FERRY_BUFFER_READ_ONLY) == 0;
  return !address_index::is_pinned(session.pin_domain(), bytes, writing, footprint) &&
         !application_has_pinned(session, bytes, writing);
}

bool Operation::application_has_pinned(driver::Session &session, Range bytes, bool writing) {
  if (!session.caps().can_pin || bytes.end - bytes.begin < (writing ? 1 : least_source_to_ask_about))
    return false;
  if (foreign_pin_ && foreign_pin_->session == &session && foreign_pin_->range.contains(bytes) &&
      (foreign_pin_->writable || !writing))
    return true;
  if (pageable_answers_ == most_pageable_answers)
    return false;
  const Range found = session.foreign_pin(reinterpret_cast<const std::byte *>(bytes.begin), writing);
  if (!found.contains(bytes)) {
    ++pageable_answers_;
    return false;
  }
  foreign_pin_ = {&session, found, writing};
  return true;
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
  if (buffer->in_file())
    return OpenFile::of(buffer->address()).name();
  const bool hosts_own = !buffer->on_host() || buffer->context().caps().host_memory;
  return concat(hosts_own ? "" : "host memory of ", buffer->context().description());
}

} // namespace ferry
