// An intrusive doubly linked list, for paths that must not allocate or fail.
#pragma once

namespace ferry {

/// Derive from one Link for each list that an object can be in at once; `Tag` tells them apart.
template <class T, class Tag = T>
struct Link {
  T *previous = nullptr;
  T *next = nullptr;
};

template <class T, class Tag = T>
class List {
public:
  List() = default;
  List(const List &) = delete;
  List &operator=(const List &) = delete;

  [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
  [[nodiscard]] T *front() const noexcept { return front_; }
  [[nodiscard]] T *back() const noexcept { return back_; }
  static T *after(T &item) noexcept { return link(item).next; }
  static T *before(T &item) noexcept { return link(item).previous; }

  /// With no `position`, at the front.
  void insert_after(T *position, T &item) noexcept {
    T *&slot = position ? link(*position).next : front_;
    link(item) = {position, slot};
    (slot ? link(*slot).previous : back_) = &item;
    slot = &item;
  }
  void push_back(T &item) noexcept { insert_after(back_, item); }

  void remove(T &item) noexcept {
    const auto [previous, next] = link(item);
    (previous ? link(*previous).next : front_) = next;
    (next ? link(*next).previous : back_) = previous;
  }
  /// Null if the list is empty.
  T *pop_front() noexcept {
    T *item = front_;
    if (item)
      remove(*item);
    return item;
  }

  /// Reads ahead, so a loop may remove the item that it is looking at.
  class Iterator {
  public:
    explicit Iterator(T *item) noexcept : item_(item), next_(item ? after(*item) : nullptr) {}
    T &operator*() const noexcept { return *item_; }
    void operator++() noexcept { *this = Iterator(next_); }
    bool operator==(const Iterator &other) const noexcept { return item_ == other.item_; }

  private:
    T *item_;
    T *next_;
  };
  [[nodiscard]] Iterator begin() const noexcept { return Iterator(front_); }
  [[nodiscard]] Iterator end() const noexcept { return Iterator(nullptr); }

private:
  static Link<T, Tag> &link(T &item) noexcept { return item; }

  T *front_ = nullptr;
  T *back_ = nullptr;
};

} // namespace ferry
