// A queue in a circular buffer. Unlike std::deque, it stops allocating once it is large enough.
#pragma once

#include <algorithm>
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
  T &operator[](uint64_t number) noexcept { return slots_[number & (slots_.size() - 1)]; }
  T &front() noexcept { return (*this)[head_]; }

  /// After this, `count` pushes cannot fail.
  void make_room(size_t count) {
    const size_t needed = tail_ - head_ + count;
    if (needed <= slots_.size())
      return;
    size_t size = std::max(first_size, slots_.size());
    while (size < needed)
      size *= 2;
    std::vector<T> larger(size);
    for (uint64_t number = head_; number != tail_; ++number)
      larger[number & (size - 1)] = std::move((*this)[number]);
    slots_ = std::move(larger);
  }
  void push(T item) noexcept { (*this)[tail_++] = std::move(item); }
  void pop() noexcept { (*this)[head_++] = T(); }

  /// Gives back the memory of an empty queue.
  void shrink() noexcept { slots_ = std::vector<T>(); }

private:
  static constexpr size_t first_size = 64;

  std::vector<T> slots_; // A power of two of them.
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
};

} // namespace ferry
