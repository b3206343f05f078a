// Intrusive reference counting.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace ferry {

class RefCounted {
public:
  RefCounted(const RefCounted &) = delete;
  RefCounted &operator=(const RefCounted &) = delete;

  /// Returns how many references there were before.
  size_t retain() noexcept { return references_.fetch_add(1, std::memory_order_relaxed); }

  /// For an object found in a table that holds no reference: fails if the last one has gone.
  [[nodiscard]] bool try_retain() noexcept {
    size_t count = references_.load(std::memory_order_relaxed);
    while (count != 0 && !references_.compare_exchange_weak(count, count + 1, std::memory_order_relaxed)) {
    }
    return count != 0;
  }

  void release() noexcept {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1)
      last_release();
  }

  [[nodiscard]] size_t references() const noexcept { return references_.load(std::memory_order_acquire); }

protected:
  explicit RefCounted(size_t references = 1) noexcept : references_(references) {}
  virtual ~RefCounted() = default;
  virtual void last_release() noexcept { delete this; }

private:
  std::atomic<size_t> references_;
};

template <class T>
class Ref {
public:
  Ref() = default;
  explicit Ref(T &object) noexcept : object_(&object) { object.retain(); }
  Ref(const Ref &other) noexcept : object_(other.object_) {
    if (object_)
      object_->retain();
  }
  Ref(Ref &&other) noexcept : object_(other.leak()) {}
  template <class Derived>
  Ref(Ref<Derived> &&other) noexcept : object_(other.leak()) {}
  Ref &operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_)
      object_->release();
  }

  /// Takes over a reference that the caller owns.
  static Ref adopt(T *object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  /// Hands the reference to the caller.
  [[nodiscard]] T *leak() noexcept { return std::exchange(object_, nullptr); }

  [[nodiscard]] T *get() const noexcept { return object_; }
  T *operator->() const noexcept { return object_; }
  T &operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

private:
  T *object_ = nullptr;
};

template <class T>
Ref<T> make_ref(auto &&...arguments) {
  return Ref<T>::adopt(new T(std::forward<decltype(arguments)>(arguments)...));
}

} // namespace ferry
