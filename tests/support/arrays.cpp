#include "support/arrays.hpp"

#include <algorithm>
#include <numeric>
#include <ostream>

namespace ferry::test {
namespace {

Shape strides_of(const Array &array) {
  if (!array.strides.empty())
    return array.strides;
  Shape strides(array.shape.size());
  uint64_t step = item_size(array.type); // It wraps around for the shapes that are meant to overflow.
  for (size_t axis = strides.size(); axis-- != 0; step *= static_cast<uint64_t>(array.shape[axis]))
    strides[axis] = static_cast<int64_t>(step);
  return strides;
}

std::ostream &print(std::ostream &out, const Shape &numbers) {
  for (const int64_t number : numbers)
    out << ' ' << number;
  return out;
}

class Dice {
public:
  explicit Dice(std::mt19937_64 &random) : random_(random) {}

  int64_t below(size_t count) { return static_cast<int64_t>(random_() % count); }
  bool one_in(size_t chances) { return below(chances) == 0; }
  ferry_dtype dtype() { return all_dtypes()[below(all_dtypes().size())]; }

  Shape shape(size_t most_elements) {
    constexpr int64_t counts[] = {1, 2, 2, 3, 4, 5, 8, 16, 17, 31, 32, 64, 65, 130, 1000};
    Shape result(one_in(20) ? below(FERRY_MAX_DIMS + 1) : below(5));
    for (int64_t &count : result) {
      count = result.size() > 8 ? 1 + below(2) : counts[below(std::size(counts))];
      count = std::min(count, static_cast<int64_t>(most_elements));
      most_elements /= count;
    }
    std::shuffle(result.begin(), result.end(), random_);
    if (!result.empty() && one_in(40))
      result[below(result.size())] = 0;
    return result;
  }

  Array lay_out(ferry_dtype type, const Shape &shape) {
    const bool unaligned = one_in(5);
    const auto size = static_cast<int64_t>(item_size(type));
    Array array{type, shape, {}, static_cast<size_t>(unaligned ? below(40) : size * 4 * below(3))};
    if (one_in(4))
      return array;
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (one_in(2))
      std::shuffle(order.begin(), order.end(), random_);
    array.strides.resize(shape.size());
    int64_t step = size;
    for (const size_t axis : order) {
      if (one_in(2 + shape.size()))
        step = one_in(2) ? 2 * step : step + (unaligned ? 1 : size) * (1 + below(4));
      const bool backwards = one_in(6) && shape[axis] != 0;
      array.strides[axis] = backwards ? -step : step;
      array.offset += backwards ? step * (shape[axis] - 1) : 0;
      step *= std::max<int64_t>(shape[axis], 1);
    }
    return array;
  }

private:
  std::mt19937_64 &random_;
};

} // namespace

ferry_array Array::in(ferry_buffer *buffer) const {
  return {buffer,
          offset,
          type,
          static_cast<uint32_t>(shape.size()),
          shape.data(),
          strides.empty() ? nullptr : strides.data(),
          0};
}

std::vector<size_t> Array::offsets(const Shape &full) const {
  const Shape steps = strides_of(*this);
  std::vector<size_t> all{offset};
  for (size_t left = full.size(); left != 0; --left) {
    const bool own = left <= shape.size() && shape[shape.size() - left] != 1;
    std::vector<size_t> deeper;
    for (const size_t start : all)
      for (int64_t index = 0; index < full[full.size() - left]; ++index)
        deeper.push_back(start + (own ? index * steps[shape.size() - left] : 0));
    all = std::move(deeper);
  }
  return all;
}

size_t Array::end() const {
  const Shape steps = strides_of(*this);
  size_t last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    last += std::max<int64_t>(steps[axis], 0) * std::max<int64_t>(shape[axis] - 1, 0);
  return last + item_size(type);
}

std::ostream &operator<<(std::ostream &out, const Array &array) {
  print(print(out << "dtype " << array.type << ", shape", array.shape) << ", strides", strides_of(array));
  return out << ", offset " << array.offset;
}

ferry_status copy_array(ferry_buffer *dst, const Array &to, ferry_buffer *src, const Array &from,
                        ferry_stream *stream) {
  const ferry_array written = to.in(dst), read = from.in(src);
  return ferry_array_copy_async(&written, &read, stream);
}

Bytes copied(Bytes dst, const Array &to, const Bytes &src, const Array &from) {
  const std::vector<size_t> written = to.offsets(to.shape), read = from.offsets(to.shape);
  for (size_t index = 0; index < written.size(); ++index)
    convert_element(&dst[written[index]], to.type, &src[read[index]], from.type);
  return with_plain_nans(std::move(dst), to, from.type);
}

std::pair<Array, Array> random_arrays(std::mt19937_64 &random, size_t most_elements) {
  Dice dice(random);
  const Shape shape = dice.shape(most_elements);
  Shape given = shape;
  if (dice.one_in(4)) {
    for (int64_t &count : given)
      count = dice.one_in(2) ? 1 : count;
    given.erase(given.begin(), given.begin() + (dice.one_in(2) ? dice.below(given.size() + 1) : 0));
  } else if (dice.one_in(10) && given.size() < FERRY_MAX_DIMS) {
    given.insert(given.begin(), 1);
  }
  const Array dst = dice.lay_out(dice.dtype(), shape);
  Array src = dice.lay_out(dice.one_in(2) ? dst.type : dice.dtype(), given);
  if (!src.strides.empty() && dice.one_in(6)) // As broadcast_to() and sliding windows do.
    src.strides[dice.below(given.size())] = dice.below(2) * static_cast<int64_t>(item_size(src.type));
  return {dst, src};
}

} // namespace ferry::test
