// Lets a std::map reuse its nodes, so that steady use of it makes no heap allocation.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace ferry {

/// Keeps freed blocks, which must all be of one size.
class NodeRecycler {
public:
  NodeRecycler() = default;
  NodeRecycler(const NodeRecycler &) = delete;
  NodeRecycler &operator=(const NodeRecycler &) = delete;
  ~NodeRecycler() {
    while (spare_)
      ::operator delete(std::exchange(spare_, spare_->next));
  }

  void *take(size_t size) {
    if (!spare_)
      return ::operator new(size);
    --spare_count_;
    return std::exchange(spare_, spare_->next);
  }

  void put(void *node) noexcept {
    if (spare_count_ == most_spares) {
      ::operator delete(node);
      return;
    }
    spare_ = new (node) Spare{spare_};
    ++spare_count_;
  }

private:
  static constexpr size_t most_spares = 32768;
  struct Spare {
    Spare *next;
  };

  Spare *spare_ = nullptr;
  size_t spare_count_ = 0;
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  explicit RecyclingAllocator(NodeRecycler &nodes) noexcept : recycler(&nodes) {}
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other> &other) noexcept : recycler(other.recycler) {}

  T *allocate(size_t count) { return static_cast<T *>(recycler->take(count * sizeof(T))); }
  void deallocate(T *node, size_t) noexcept { recycler->put(node); }
  bool operator==(const RecyclingAllocator &) const = default;

  NodeRecycler *recycler;
};

} // namespace ferry
