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
  SmallVector() noexcept : data_(inline_.items) {}
  SmallVector(const SmallVector &other) : SmallVector() { *this = other; }
  SmallVector(SmallVector &&other) noexcept : SmallVector() { *this = std::move(other); }
  SmallVector &operator=(SmallVector &&other) noexcept {
    if (other.capacity_ == Inline) {
      std::uninitialized_copy_n(other.data_, size_ = other.size_, data_);
    } else {
      free();
      data_ = std::exchange(other.data_, other.inline_.items);
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, Inline);
    }
    return *this;
  }
  SmallVector &operator=(const SmallVector &other) {
    if (this != &other) {
      reserve(other.size_);
      std::uninitialized_copy_n(other.data_, other.size_, data_);
      size_ = other.size_;
    }
    return *this;
  }
  ~SmallVector() { free(); }

  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] size_t capacity() const noexcept { return capacity_; }
  T *begin() noexcept { return data_; }
  T *end() noexcept { return data_ + size_; }
  [[nodiscard]] const T *begin() const noexcept { return data_; }
  [[nodiscard]] const T *end() const noexcept { return data_ + size_; }
  T &operator[](size_t index) noexcept { return data_[index]; }
  const T &operator[](size_t index) const noexcept { return data_[index]; }
  [[nodiscard]] const T &back() const noexcept { return data_[size_ - 1]; }
  T &back() noexcept { return data_[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) [[unlikely]]
      grow(2 * capacity_);
    push_reserved(item);
  }
  void push_reserved(T item) noexcept { std::construct_at(data_ + size_++, item); }
  /// Drops the items from `first` on.
  void truncate(const T *first) noexcept { size_ = static_cast<size_t>(first - data_); }
  void clear() noexcept { size_ = 0; }
  /// Also gives back its memory.
  void reset() noexcept {
    free();
    std::construct_at(this);
  }
  void erase_if(auto unwanted) noexcept { truncate(std::remove_if(begin(), end(), unwanted)); }

  void reserve(size_t capacity) {
    if (capacity > capacity_)
      grow(capacity);
  }

private:
  [[gnu::noinline]] void grow(size_t capacity) {
    T *larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_copy_n(data_, size_, larger);
    free();
    data_ = larger;
    capacity_ = capacity;
  }

  void free() noexcept {
    if (capacity_ > Inline)
      std::allocator<T>().deallocate(data_, capacity_);
  }

  union Uninitialised {
    Uninitialised() noexcept {}
    T items[Inline];
  } inline_;
  T *data_;
  size_t size_ = 0;
  size_t capacity_ = Inline;
};

} // namespace ferry
