// Indexed copies as plain data, and a reference for them that shares no code with the library.
#pragma once

#include "support/trials.hpp"

namespace ferry::test {

/// `to[..., dst_index, ...] = from[..., src_index, ...]`. An empty index stands for NULL.
struct IndexedCopy {
  Array to, from;
  Shape dst_index, src_index;
  uint32_t axis = 0;
  size_t count = std::max(dst_index.size(), src_index.size());

  ferry_status queue(ferry_buffer *dst, ferry_buffer *src, ferry_stream *stream = nullptr) const {
    const ferry_array written = to.in(dst), read = from.in(src);
    const auto positions = [](const Shape &index) { return index.empty() ? nullptr : index.data(); };
    return ferry_array_copy_indexed_async(&written, positions(dst_index), &read, positions(src_index), count,
                                          axis, stream);
  }

  /// The elements that the nth place of the index names.
  [[nodiscard]] Array page(Array array, const Shape &index, size_t place) const {
    if (array.strides.empty()) {
      array.strides.resize(array.shape.size());
      auto step = static_cast<int64_t>(item_size(array.type));
      for (size_t each = array.shape.size(); each-- != 0; step *= array.shape[each])
        array.strides[each] = step;
    }
    array.offset += (index.empty() ? static_cast<int64_t>(place) : index[place]) * array.strides[axis];
    array.shape[axis] = 1;
    return array;
  }

  /// `dst` after the copy, made one element at a time.
  [[nodiscard]] Bytes applied(Bytes dst, const Bytes &src) const {
    for (size_t place = 0; place < count; ++place)
      dst = copied(std::move(dst), page(to, dst_index, place), src, page(from, src_index, place));
    return dst;
  }
  [[nodiscard]] Bytes with_plain_nans(Bytes dst) const {
    for (size_t place = 0; place < count; ++place)
      dst = test::with_plain_nans(std::move(dst), page(to, dst_index, place), from.type);
    return dst;
  }
};

/// That many different positions below `length`, in a random order.
inline Shape some_positions(size_t count, size_t length, uint64_t seed) {
  Shape all(length);
  std::iota(all.begin(), all.end(), 0);
  std::shuffle(all.begin(), all.end(), std::mt19937_64(seed));
  all.resize(count);
  return all;
}

/// Between random_arrays(), with positions that may repeat, and now and then a NULL index.
inline IndexedCopy random_indexed_copy(std::mt19937_64 &random, size_t most_elements) {
  IndexedCopy copy;
  do
    std::tie(copy.to, copy.from) = random_arrays(random, most_elements);
  while (copy.to.shape.empty() || copy.to.shape.size() != copy.from.shape.size() ||
         std::ranges::count(copy.to.shape, 0) != 0);
  copy.axis = random() % copy.to.shape.size();
  const int64_t dst_length = copy.to.shape[copy.axis], src_length = copy.from.shape[copy.axis];
  const uint64_t null = random() % 5;
  copy.count = 1 + random() % (null == 0 ? dst_length : null == 1 ? src_length : dst_length + 3);
  for (size_t place = 0; place < copy.count; ++place) {
    if (null != 0)
      copy.dst_index.push_back(static_cast<int64_t>(random() % dst_length));
    if (null != 1)
      copy.src_index.push_back(static_cast<int64_t>(random() % src_length));
  }
  return copy;
}

/// As ArrayTrial.
struct IndexedTrial {
  IndexedTrial(Home dst_home, Home src_home, IndexedCopy indexed)
      : copy(std::move(indexed)), dst(dst_home.holding(before)), src(src_home.holding(given)) {}

  void run(ferry_stream *stream = nullptr) const {
    REQUIRE_OK(copy.queue(dst, src, stream));
    REQUIRE_OK(stream ? ferry_stream_sync(stream) : ferry_ctx_sync(ferry_buffer_ctx(dst)));
  }
  void check() const {
    CAPTURE(copy.to, copy.from, copy.axis, copy.count);
    CHECK_BYTES(copy.with_plain_nans(download(dst)), copy.applied(before, given));
  }

  IndexedCopy copy;
  Bytes before = pattern(copy.to.end(), 2), given = pattern(copy.from.end(), 3);
  Buffer dst, src;
};

} // namespace ferry::test
