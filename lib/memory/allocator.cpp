#include "memory/allocator.hpp"

#include "memory/address_index.hpp"
#include "memory/pins.hpp"
#include "objects/context.hpp"
#include "objects/contexts.hpp"
#include "os/host_memory.hpp"
#include "os/settings.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

uint64_t cache_bound(const ferry_device_info &device, bool pinned) {
  const uint64_t memory =
      pinned ? std::min(device.memory_bytes, physical_memory_bytes()) : device.memory_bytes;
  return settings().pool_bytes.value_or(memory / 4);
}

void free_memory(driver::Session &session, bool pinned, const driver::Memory &memory) noexcept {
  if (pinned)
    session.free_pinned(memory);
  else
    session.free_device(memory);
}

} // namespace

TrackedBlock::~TrackedBlock() {
  if (exported_ && !process::stopped())
    session_.await_consumers(pinned_);
  if (published_) {
    const Range range = Range::at(memory.host, memory.size);
    if (pinned_)
      pins::remove_block(session_, range);
    address_index::uncover(range);
  }
  if (process::stopped()) { // Freeing would call the vendor.
    process::abandon(source_.release());
    process::abandon(memory.handle);
    process::abandon(memory.host);
  } else if (!source_) {
    free_memory(session_, pinned_, memory);
  }
}

void TrackedBlock::publish() {
  if (published_.load(std::memory_order_acquire))
    return;
  const std::lock_guard lock(publishing_);
  if (published_)
    return;
  const Range range = Range::at(memory.host, memory.size);
  address_index::cover(range, *allocation_);
  ScopeExit undo([&] { address_index::uncover(range); });
  if (pinned_)
    pins::add_block(session_, range);
  undo.dismiss();
  published_ = true;
}

Mark TrackedBlock::any_pending() noexcept {
  if (!published_.load(std::memory_order_relaxed)) // Then only a buffer leads to its record, and it has none.
    return allocation_->hazards.any_pending();
  const std::lock_guard lock(allocation_->lock);
  return allocation_->hazards.any_pending();
}

bool TrackedBlock::poll_idle() noexcept {
  for (Mark mark; (mark = any_pending()).number != 0;)
    if (!Timeline::of(mark).poll(mark.number))
      return false;
  return true;
}

bool TrackedBlock::busy_only_on(const void *stream) noexcept {
  const std::lock_guard lock(allocation_->lock);
  return allocation_->hazards.pending_only_on(static_cast<const Clock *>(stream));
}

std::function<void()> TrackedBlock::waiter() {
  Marks marks;
  {
    const std::lock_guard lock(allocation_->lock);
    allocation_->hazards.collect(Range::everything(), true, marks);
  }
  if (Lane::behind_host_function(marks))
    return {};
  return [marks] { wait_for_all(marks); };
}

Allocator::Allocator(Context &context, bool pinned)
    : context_(context), pinned_(pinned),
      pool_(*this, concat(pinned ? "pinned memory for " : "memory on ", context.info().name),
            cache_bound(context.info(), pinned),
            pinned ? physical_memory_bytes() : context.info().max_alloc_bytes) {}

TrackedBlock &Allocator::take(size_t size, const Clock *stream, Pool::WaitPolicy policy) {
  auto &block = static_cast<TrackedBlock &>(pool_.take(size, stream, policy));
  // Work that was queued for the block's last buffer keeps the old record of poison.
  Ref<Poison> &poison = block.allocation().poison;
  if (poison->references() == 1) {
    poison->lift(Range::everything());
  } else {
    ScopeExit undo([&] { pool_.give(block); });
    poison = make_ref<Poison>(Ref(context_.health()));
    undo.dismiss();
  }
  return block;
}

Mark Allocator::any_pending() noexcept {
  for (;;) {
    bool busy = false;
    Mark mark;
    pool_.with_oldest_busy([&](Block &block) {
      busy = true;
      mark = static_cast<TrackedBlock &>(block).any_pending();
    });
    if (!busy || mark.number != 0)
      return mark;
  }
}

std::unique_ptr<Block> Allocator::make_block(size_t size) {
  driver::Session &session = context_.session();
  auto record = make_ref<Allocation>(context_.id(), Ref(session.health()),
                                     !pinned_ && session.caps().whole_object_hazards);
  const driver::Memory memory = pinned_ ? session.allocate_pinned_nearby(size) : session.allocate(size);
  ScopeExit undo([&] { free_memory(session, pinned_, memory); });
  auto block = std::make_unique<TrackedBlock>(session, pinned_, memory, std::move(record));
  undo.dismiss();
  return block;
}

void Allocator::relieve() {
  contexts::for_each([&](Context &other) {
    if (&other != &context_ && (pinned_ || other.device() == context_.device()))
      other.allocator(pinned_).pool().trim();
  });
}

void Allocator::shrink_later() noexcept {
  if (shrinking_.exchange(true))
    return;
  context_.hold();
  context_.deferred_free().post(*this);
}

void Allocator::run() noexcept {
  shrinking_ = false;
  pool_.shrink();
  if (pool_.wants_to_shrink())
    reminder_.set(any_pending());
  context_.let_go();
}

void Allocator::Reminder::set(Mark mark) noexcept {
  if (is_set.exchange(true))
    return;
  allocator.context_.hold();
  if (!suspend_until_finished(mark, Workers::dispatchers()))
    run();
}

void Allocator::Reminder::run() noexcept {
  is_set = false;
  allocator.shrink_later();
  allocator.context_.let_go();
}

} // namespace ferry
