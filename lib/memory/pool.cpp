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

/// Makes a busy block idle if its work is known to have finished, or else returns some of that work.
Mark Pool::reap(Block &block) noexcept {
  const Mark mark = block.any_pending();
  if (mark.number == 0) {
    remove_busy(block);
    add_idle(block);
  }
  return mark;
}

/// `search` tries to reap some blocks, and adds the work that is in its way. It is called again for as long
/// as polling shows that such work has moved on, up to a few times.
void Pool::reap_polling(Lock &lock, const auto &search) noexcept {
  for (size_t round = 0, moved = 1; moved != 0; ++round) {
    Marks marks;
    attempt([&] { search(marks); });
    if (marks.empty() || round == search_depth)
      return;
    lock.unlock();
    moved = 0;
    for (const Mark mark : marks) {
      const uint64_t before = mark.clock->finished();
      supplier_.poll(mark);
      moved += mark.clock->finished() != before || !mark.pending() ? 1 : 0;
    }
    lock.lock();
  }
}

void Pool::reap_all(Lock &lock) noexcept {
  reap_polling(lock, [&](Marks &marks) {
    for (Block &block : busy_)
      marks.add(reap(block));
  });
}

// The oldest is the likeliest to be idle. If it is stuck, others may be.
void Pool::reap_one(Lock &lock, SizeClass &sized) noexcept {
  const auto wanted = [&] { return sized.idle.empty() && !sized.busy.empty(); };
  reap_polling(lock, [&](Marks &marks) {
    if (wanted())
      marks.add(reap(*sized.busy.front()));
  });
  reap_polling(lock, [&](Marks &marks) {
    Block *const first = sized.cursor ? sized.cursor : sized.busy.front();
    Block *block = first;
    for (size_t seen = 0; wanted() && seen < search_depth && (seen == 0 || block != first); ++seen) {
      Block *const next = sized.busy.after(*block);
      marks.add(reap(*block));
      block = next ? next : sized.busy.front();
    }
    if (!wanted())
      marks.clear();
  });
  for (size_t step = 0; wanted() && step < search_depth; ++step)
    sized.cursor = sized.cursor ? sized.busy.after(*sized.cursor) : sized.busy.front();
}

Mark Pool::oldest_pending() noexcept {
  const std::lock_guard lock(lock_);
  return reap_oldest();
}

Mark Pool::reap_oldest() noexcept {
  Mark mark;
  while (!busy_.empty() && mark.number == 0)
    mark = reap(*busy_.front());
  return mark;
}

// A class can hold a block smaller than the request: one that was not rounded, for want of room.
Block *Pool::reuse(Lock &lock, size_t size, const Clock *stream) noexcept {
  SizeClass &sized = classes_[class_index(size)];
  if (sized.idle.empty() && !sized.busy.empty()) {
    Block *block = stream ? sized.busy.back() : nullptr;
    for (size_t seen = 0; block && seen < search_depth; ++seen, block = sized.busy.before(*block)) {
      if (block->memory.size >= size && block->busy_only_on(stream)) {
        remove_busy(*block);
        return block;
      }
    }
    reap_one(lock, sized);
  }
  Block *block = sized.idle.back();
  if (!block || block->memory.size < size)
    return nullptr;
  remove_idle(*block);
  return block;
}

Block *Pool::try_reuse(size_t size, const Clock *stream) noexcept {
  Lock lock(lock_);
  return reuse(lock, size, stream);
}

Block &Pool::take(size_t size, const Clock *stream, WaitPolicy policy) {
  Block *block = size <= max_block_ ? try_reuse(size, stream) : nullptr;
  return block ? *block : take_uncached(size, stream, policy, nullptr);
}

Block &Pool::take_special(size_t size, WaitPolicy policy, const Maker &make) {
  Block &block = take_uncached(size, nullptr, policy, &make);
  block.retired = true;
  return block;
}

Block &Pool::take_uncached(size_t size, const Clock *stream, WaitPolicy policy, const Maker *special) {
  if (size > max_block_)
    fail_out_of_memory(size, concat("the largest single buffer is ", max_block_, " bytes").c_str());
  // Past the bound, the caller is running ahead of the device: let the device catch up.
  while (policy.throttles && over_bound()) {
    shrink();
    if (!over_bound() || !wait_for_one(false))
      break;
    if (Block *block = special ? nullptr : try_reuse(size, stream))
      return *block;
  }

  const size_t rounded = !special && rounded_size(size) <= max_block_ ? rounded_size(size) : size;
  Failure refusal;
  if (Block *block = try_make(rounded, special, refusal))
    return *block;
  for (bool again = policy.frees; again;) {
    {
      Lock lock(lock_);
      if (size > limit_)
        break;
      reap_all(lock);
      if (Block *block = special ? nullptr : reuse(lock, size, stream))
        return *block;
    }
    trim();
    if (refusal.status() == FERRY_ERR_OUT_OF_MEMORY)
      supplier_.relieve();
    if (Block *block = try_make(rounded, special, refusal))
      return *block;
    if (Block *block = rounded != size ? try_make(size, special, refusal) : nullptr)
      return *block;
    again = policy.waits && wait_for_one(true);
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

/// Waits for work on a busy block: one of the oldest or, if those are stuck, of the newest. False if all are.
bool Pool::wait_for_one(bool out_of_memory) {
  std::vector<Mark> marks;
  const auto reap_any = [&] {
    marks.clear();
    const std::lock_guard lock(lock_);
    for (Block *block = busy_.front(); block && (out_of_memory || marks.size() != 2 * search_depth);) {
      if (marks.emplace_back(reap(*block)).number == 0)
        return true;
      const size_t seen = out_of_memory ? 0 : marks.size();
      block = seen < search_depth    ? busy_.after(*block)
              : seen == search_depth ? busy_.back()
                                     : busy_.before(*block);
    }
    return false;
  };
  if (reap_any())
    return true;
  Mark stuck;
  for (const Mark mark : marks) {
    if (mark.clock == stuck.clock && mark.number >= stuck.number)
      continue;
    if (supplier_.wait(mark, out_of_memory)) {
      reap_any();
      return true;
    }
    stuck = mark;
  }
  return false;
}

void Pool::fail_out_of_memory(size_t size, const char *reason) {
  const Usage now = usage();
  fail(FERRY_ERR_OUT_OF_MEMORY, "cannot allocate ", size, " bytes of ", what_, ", with ", now.in_use,
       " in use and ", now.cached, " cached: ", reason);
}

void Pool::give(Block &block) noexcept {
  const bool idle = block.any_pending().number == 0;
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
  Lock lock(lock_);
  for (;;) {
    Block *block = wanted(lock) ? idle_.front() : nullptr;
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
    Lock lock(lock_);
    reap_all(lock);
  }
  free_idle_while([](Lock &) { return true; });
}

void Pool::shrink() noexcept {
  free_idle_while([&](Lock &lock) {
    reap_polling(lock, [&](Marks &marks) { marks.add(reap_oldest()); });
    reap_one(lock, classes_[retired_class]);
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
    Lock lock(lock_);
    limit_ = bytes == 0 ? UINT64_MAX : bytes;
    reap_all(lock);
  }
  shrink();
}

Pool::Usage Pool::usage() noexcept {
  const std::lock_guard lock(lock_);
  return {held_ - cached_, cached_, peak_};
}

} // namespace ferry
