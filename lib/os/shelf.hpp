// Spare objects that threads borrow for the length of one call.
#pragma once

#include "os/locks.hpp"
#include "support/list.hpp"

#include <mutex>

namespace ferry {

/// A thread usually gets back what it put last, and then touches nothing that others do.
template <class T>
class Shelf {
public:
  /// Null if there is none to spare.
  T *take() noexcept {
    const size_t own = thread_slot();
    for (size_t step = 0; step < thread_slots; ++step) {
      Slot &slot = slots_[(own + step) % thread_slots];
      const std::lock_guard lock(slot.lock);
      if (T *item = slot.items.pop_front())
        return item;
    }
    return nullptr;
  }

  void put(T &item) noexcept {
    Slot &slot = slots_[thread_slot()];
    const std::lock_guard lock(slot.lock);
    slot.items.insert_after(nullptr, item);
  }

private:
  struct alignas(cache_line) Slot {
    SpinLock lock;
    List<T> items;
  };
  std::array<Slot, thread_slots> slots_;
};

} // namespace ferry
