// A vector of plain values that needs no heap for its first few.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace ferry {

template <class T, size_t Inline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

public:
  SmallVector() noexcept : begin_(inline_.items), end_(begin_), limit_(begin_ + Inline) {}
  SmallVector(const SmallVector &other) : SmallVector() { *this = other; }
  SmallVector(SmallVector &&other) noexcept : SmallVector() { *this = std::move(other); }
  SmallVector &operator=(const SmallVector &other) {
    if (other.on_heap())
      reserve(other.size());
    assign(other);
    return *this;
  }
  SmallVector &operator=(SmallVector &&other) noexcept {
    if (!other.on_heap()) {
      assign(other);
      return *this;
    }
    free();
    begin_ = other.begin_, end_ = other.end_, limit_ = other.limit_;
    std::construct_at(&other);
    return *this;
  }
  ~SmallVector() { free(); }

  [[nodiscard]] size_t size() const noexcept { return static_cast<size_t>(end_ - begin_); }
  [[nodiscard]] size_t capacity() const noexcept { return static_cast<size_t>(limit_ - begin_); }
  [[nodiscard]] bool empty() const noexcept { return end_ == begin_; }
  [[nodiscard]] bool full() const noexcept { return end_ == limit_; }
  T *begin() noexcept { return begin_; }
  T *end() noexcept { return end_; }
  [[nodiscard]] const T *begin() const noexcept { return begin_; }
  [[nodiscard]] const T *end() const noexcept { return end_; }
  T &operator[](size_t index) noexcept { return begin_[index]; }
  const T &operator[](size_t index) const noexcept { return begin_[index]; }
  [[nodiscard]] const T &back() const noexcept { return end_[-1]; }
  T &back() noexcept { return end_[-1]; }

  void push_back(T item) {
    if (full()) [[unlikely]]
      grow(2 * size());
    push_reserved(item);
  }
  void push_reserved(T item) noexcept { std::construct_at(end_++, item); }
  /// Drops the items from `first` on.
  void truncate(const T *first) noexcept { end_ = const_cast<T *>(first); }
  void clear() noexcept { end_ = begin_; }
  void erase_if(auto unwanted) noexcept { truncate(std::remove_if(begin(), end(), unwanted)); }
  /// Also gives back its memory.
  void reset() noexcept {
    free();
    std::construct_at(this);
  }

  void reserve(size_t wanted) {
    if (wanted > Inline && wanted > capacity())
      grow(wanted);
  }

private:
  [[nodiscard]] bool on_heap() const noexcept { return begin_ != inline_.items; }

  void assign(const SmallVector &other) noexcept {
    if (this != &other)
      end_ = std::uninitialized_copy(other.begin_, other.end_, begin_);
  }

  [[gnu::noinline]] void grow(size_t wanted) {
    T *const larger = std::allocator<T>().allocate(wanted);
    end_ = std::uninitialized_copy(begin_, end_, larger);
    free();
    begin_ = larger;
    limit_ = larger + wanted;
  }

  void free() noexcept {
    if (on_heap())
      std::allocator<T>().deallocate(begin_, capacity());
  }

  union Uninitialised {
    Uninitialised() noexcept {}
    T items[Inline];
  } inline_;
  T *begin_;
  T *end_;
  T *limit_;
};

} // namespace ferry
