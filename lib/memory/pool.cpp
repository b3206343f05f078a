#include "memory/pool.hpp"

#include <bit>

namespace ferry {
namespace {

constexpr unsigned least_block_bits = 8;
constexpr size_t least_block = size_t{1} << least_block_bits;
/// How many busy blocks one call looks at, so that its cost does not grow with the cache.
constexpr size_t search_depth = 32;

/// The classes between a power of two and the next are this many bits apart.
unsigned step_bits(size_t size) noexcept { return static_cast<unsigned>(std::bit_width(size - 1)) - 4; }

size_t class_index(size_t size) noexcept {
  if (size <= least_block)
    return 0;
  const unsigned bits = step_bits(size);
  return size_t{8} * (bits + 3 - least_block_bits) + ((size - 1) >> bits) - 7;
}

} // namespace

size_t rounded_size(size_t size) noexcept {
  return size <= least_block ? least_block : ((size - 1) | ((size_t{1} << step_bits(size)) - 1)) + 1;
}

Block::Block(const driver::Memory &allocation) noexcept
    : memory(allocation), size_class(class_index(allocation.size)) {}

inline void Pool::add_idle(Block &block) noexcept {
  class_of(block).idle.push_back(block);
  idle_.push_back(block);
  cached_ += block.memory.size;
}

inline void Pool::remove_idle(Block &block) noexcept {
  class_of(block).idle.remove(block);
  idle_.remove(block);
  cached_ -= block.memory.size;
}

void Pool::remove_busy(Block &block) noexcept {
  SizeClass &sized = class_of(block);
  if (sized.cursor == &block)
    sized.cursor = sized.busy.after(block);
  sized.busy.remove(block);
  busy_.remove(block);
  cached_ -= block.memory.size;
}

bool Pool::reap(Block &block) noexcept {
  if (!block.poll_idle())
    return false;
  remove_busy(block);
  add_idle(block);
  return true;
}

void Pool::reap_all() noexcept {
  for (Block &block : busy_)
    reap(block);
}

Block *Pool::oldest_busy() noexcept {
  while (!busy_.empty() && reap(*busy_.front())) {
  }
  return busy_.front();
}

// The oldest is the likeliest to be idle. If it is stuck, others may be.
void Pool::reap_one(SizeClass &sized) noexcept {
  if (reap(*sized.busy.front()))
    return;
  Block *const first = sized.cursor ? sized.cursor : sized.busy.front();
  Block *block = first;
  for (size_t seen = 0; seen < search_depth && (seen == 0 || block != first); ++seen) {
    sized.cursor = sized.busy.after(*block);
    if (reap(*block))
      return;
    block = sized.cursor ? sized.cursor : sized.busy.front();
  }
}

// A class can hold a block smaller than the request: one that was not rounded, for want of room.
Block *Pool::reuse(size_t size, const void *stream) noexcept {
  SizeClass &sized = classes_[class_index(size)];
  if (sized.idle.empty() && !sized.busy.empty()) {
    Block *block = stream ? sized.busy.back() : nullptr;
    for (size_t seen = 0; block && seen < search_depth; ++seen, block = sized.busy.before(*block)) {
      if (block->memory.size >= size && block->busy_only_on(stream)) {
        remove_busy(*block);
        return block;
      }
    }
    reap_one(sized);
  }
  Block *block = sized.idle.back();
  if (!block || block->memory.size < size)
    return nullptr;
  remove_idle(*block);
  return block;
}

Block *Pool::try_reuse(size_t size, const void *stream) noexcept {
  const std::lock_guard lock(lock_);
  return reuse(size, stream);
}

Block &Pool::take(size_t size, const void *stream, WaitPolicy policy) {
  Block *block = size <= max_block_ ? try_reuse(size, stream) : nullptr;
  return block ? *block : take_uncached(size, stream, policy, nullptr);
}

Block &Pool::take_special(size_t size, WaitPolicy policy, const Maker &make) {
  Block &block = take_uncached(size, nullptr, policy, &make);
  block.retired = true;
  return block;
}

Block &Pool::take_uncached(size_t size, const void *stream, WaitPolicy policy, const Maker *special) {
  if (size > max_block_)
    fail_out_of_memory(size, concat("the largest single buffer is ", max_block_, " bytes").c_str());
  // Past the bound, the caller is running ahead of the device: let the device catch up.
  while (policy == WaitPolicy::full && over_bound()) {
    shrink();
    if (!over_bound() || !wait_for_one(search_depth))
      break;
    if (Block *block = special ? nullptr : try_reuse(size, stream))
      return *block;
  }

  const size_t rounded = !special && rounded_size(size) <= max_block_ ? rounded_size(size) : size;
  Failure refusal;
  if (Block *block = try_make(rounded, special, refusal))
    return *block;
  for (bool again = policy != WaitPolicy::none; again;) {
    {
      const std::lock_guard lock(lock_);
      if (size > limit_)
        break;
      reap_all();
      if (Block *block = special ? nullptr : reuse(size, stream))
        return *block;
    }
    trim();
    if (refusal.status() == FERRY_ERR_OUT_OF_MEMORY)
      supplier_.relieve();
    if (Block *block = try_make(rounded, special, refusal))
      return *block;
    if (Block *block = rounded != size ? try_make(size, special, refusal) : nullptr)
      return *block;
    again = policy == WaitPolicy::full && wait_for_one(SIZE_MAX);
  }
  if (refusal)
    fail_out_of_memory(size, refusal.message());
  std::unique_lock lock(lock_);
  const uint64_t limit = limit_;
  lock.unlock();
  fail_out_of_memory(size, concat("the limit is ", limit, " bytes; see ferry_ctx_set_memory_limit").c_str());
}

/// Null if the limit is in the way, or the vendor is out of memory, which sets `refusal`.
Block *Pool::try_make(size_t size, const Maker *special, Failure &refusal) {
  refusal = {};
  {
    const std::lock_guard lock(lock_);
    if (held_ + size > limit_)
      return nullptr;
    held_ += size;
  }
  Block *block = nullptr;
  refusal = attempt([&] { block = (special ? (*special)(size) : supplier_.make_block(size)).release(); });
  if (const std::lock_guard lock(lock_); refusal)
    held_ -= size;
  else
    peak_ = std::max(peak_, held_);
  if (refusal.status() != FERRY_ERR_OUT_OF_MEMORY)
    refusal.check();
  return block;
}

/// Waits for the oldest of the first `candidates` busy blocks that allows it. False if none does.
bool Pool::wait_for_one(size_t candidates) {
  std::function<void()> wait;
  {
    const std::lock_guard lock(lock_);
    for (Block *block = busy_.front(); block && candidates-- != 0; block = busy_.after(*block)) {
      if (reap(*block))
        return true;
      if ((wait = block->waiter()))
        break;
    }
  }
  if (!wait)
    return false;
  wait();
  const std::lock_guard lock(lock_);
  oldest_busy();
  return true;
}

void Pool::fail_out_of_memory(size_t size, const char *reason) {
  const Usage now = usage();
  fail(FERRY_ERR_OUT_OF_MEMORY, "cannot allocate ", size, " bytes of ", what_, ", with ", now.in_use,
       " in use and ", now.cached, " cached: ", reason);
}

void Pool::give(Block &block) noexcept {
  const bool idle = block.known_idle();
  bool too_much = block.retired.load(std::memory_order_relaxed);
  if (too_much) [[unlikely]]
    block.size_class = retired_class;
  {
    const std::lock_guard lock(lock_);
    if (idle) {
      add_idle(block);
    } else {
      class_of(block).busy.push_back(block);
      busy_.push_back(block);
      cached_ += block.memory.size;
    }
    too_much = too_much || cached_ > bound_ || held_ > limit_;
  }
  if (too_much)
    supplier_.shrink_later();
}

void Pool::free_idle_while(const auto &wanted) noexcept {
  const std::lock_guard freeing(freeing_);
  std::unique_lock lock(lock_);
  for (;;) {
    Block *block = wanted() ? idle_.front() : nullptr;
    if (Block *retired = classes_[retired_class].idle.front())
      block = retired;
    if (!block)
      return;
    const size_t size = block->memory.size;
    remove_idle(*block);
    lock.unlock();
    delete block;
    lock.lock();
    held_ -= size;
  }
}

void Pool::trim() noexcept {
  {
    const std::lock_guard lock(lock_);
    reap_all();
  }
  free_idle_while([] { return true; });
}

void Pool::shrink() noexcept {
  free_idle_while([&] {
    oldest_busy();
    if (SizeClass &retired = classes_[retired_class]; retired.idle.empty() && !retired.busy.empty())
      reap_one(retired);
    return cached_ > bound_ || held_ > limit_;
  });
}

bool Pool::wants_to_shrink() noexcept {
  const std::lock_guard lock(lock_);
  const SizeClass &retired = classes_[retired_class];
  return cached_ > bound_ || !retired.idle.empty() || !retired.busy.empty();
}

void Pool::set_limit(uint64_t bytes) noexcept {
  {
    const std::lock_guard lock(lock_);
    limit_ = bytes == 0 ? UINT64_MAX : bytes;
    reap_all();
  }
  shrink();
}

Pool::Usage Pool::usage() noexcept {
  const std::lock_guard lock(lock_);
  return {held_ - cached_, cached_, peak_};
}

} // namespace ferry
