// A queue in a circular buffer. Unlike std::deque, it stops allocating once it is large enough.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace ferry {

/// Items are numbered in the order they were pushed, and keep their numbers.
template <class T>
class Fifo {
public:
  [[nodiscard]] bool empty() const noexcept { return head_ == tail_; }
  [[nodiscard]] uint64_t head() const noexcept { return head_; }
  [[nodiscard]] uint64_t tail() const noexcept { return tail_; }
  T &operator[](uint64_t number) noexcept { return slots_[number & (size_ - 1)]; }
  T &front() noexcept { return (*this)[head_]; }

  /// After this, `count` pushes cannot fail.
  void make_room(size_t count) {
    if (const size_t needed = tail_ - head_ + count; needed > size_)
      grow(needed);
  }
  void push(T item) noexcept { (*this)[tail_++] = std::move(item); }
  void pop() noexcept { (*this)[head_++] = T(); }

  /// Gives back the memory of an empty queue.
  void shrink() noexcept {
    slots_ = std::vector<T>();
    size_ = 0;
  }

private:
  [[gnu::noinline]] void grow(size_t needed) {
    constexpr size_t first_size = 64;
    std::vector<T> larger(std::max(first_size, std::bit_ceil(needed)));
    for (uint64_t number = head_; number != tail_; ++number)
      larger[number & (larger.size() - 1)] = std::move((*this)[number]);
    slots_ = std::move(larger);
    size_ = slots_.size();
  }

  std::vector<T> slots_;
  size_t size_ = 0; // Theirs, a power of two.
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
};

} // namespace ferry
