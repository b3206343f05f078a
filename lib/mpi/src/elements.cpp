#include "elements.hpp"

#include <algorithm>
#include <span>

namespace ferry::mpi {
namespace {

gf::Buffer checked_view(ferry_buffer *buffer, size_t offset, size_t size, ferry_access access,
                        const char *name) {
  if (!buffer)
    fail(FERRY_ERR_INVALID, "the buffer of ", name, " is NULL");
  ferry_buffer *raw = nullptr;
  if (const ferry_status status = ferry_buffer_view(buffer, offset, size, 0, &raw)) {
    const std::string_view why = ferry_last_error();
    fail(status, name, why.substr(std::min(why.find(':'), why.size())));
  }
  gf::Buffer view = gf::Buffer::attach(raw);
  if (access == FERRY_OUT && (view.flags() & FERRY_BUFFER_READ_ONLY) != 0)
    fail(FERRY_ERR_READ_ONLY, name, " is read-only");
  return view;
}

void check_fields(const ferry_array &array, const char *name) {
  if (array.reserved != 0)
    fail(FERRY_ERR_INVALID, name, ".array->reserved is not 0");
  if (!gf::detail::is_dtype(array.dtype))
    fail(FERRY_ERR_INVALID, name, ".array->dtype is ", array.dtype, ", which is not a ferry_dtype");
  if (array.ndim > FERRY_MAX_DIMS)
    fail(FERRY_ERR_INVALID, name, ".array->ndim is ", array.ndim, "; the most is ", FERRY_MAX_DIMS);
  if (array.ndim != 0 && !array.shape)
    fail(FERRY_ERR_INVALID, name, ".array->shape is NULL, but ndim is ", array.ndim);
  for (size_t axis = 0; axis < array.ndim; ++axis)
    if (array.shape[axis] < 0)
      fail(FERRY_ERR_INVALID, name, ".array->shape[", axis, "] is ", array.shape[axis]);
}

} // namespace

size_t size_of(ferry_dtype type) noexcept {
  return type == plain_bytes ? 1 : gf::detail::dtype_info(type).size;
}
const char *name_of(ferry_dtype type) noexcept {
  return type == plain_bytes ? "bytes" : gf::detail::dtype_info(type).name;
}

std::pair<Elements, gf::Buffer> Elements::of(const ferry_mpi_data &data, ferry_access access,
                                             const char *name) {
  if (data.reserved != 0)
    fail(FERRY_ERR_INVALID, name, ".reserved is not 0");
  if (data.array && (data.buffer || data.offset != 0 || data.size != 0))
    fail(FERRY_ERR_INVALID, name, " has both a range and an array; make it with ferry_mpi_range or _array");
  const size_t whole = ferry_buffer_size(data.buffer);
  const size_t size = data.size == FERRY_WHOLE ? whole - std::min(data.offset, whole) : data.size;
  auto result = data.array
                    ? of(*data.array, access, name)
                    : std::pair(Elements(size), checked_view(data.buffer, data.offset, size, access, name));
  if (data.type_name || data.array)
    result.first.type_name_ = TypeName(data.type_name ? data.type_name : name_of(data.array->dtype));
  return result;
}

std::pair<Elements, gf::Buffer> Elements::of(const ferry_array &array, ferry_access access,
                                             const char *name) {
  check_fields(array, name);
  Elements elements(0, array.dtype);
  if (std::ranges::count(std::span(array.shape, array.ndim), 0) != 0)
    return {elements, checked_view(array.buffer, 0, 0, access, name)};

  const auto unit = static_cast<int64_t>(size_of(array.dtype));
  int64_t size = unit, below = 0, above = unit, lowest = 0, length = 0;
  bool overflow = false;
  auto &shape = elements.shape_, &strides = elements.strides_;
  for (size_t axis = array.ndim; axis-- != 0 && !overflow;) {
    const int64_t count = array.shape[axis], stride = array.strides ? array.strides[axis] : size;
    if (count == 1)
      continue;
    if (stride == 0 && access == FERRY_OUT)
      fail(FERRY_ERR_INVALID, name, " overlaps itself, through the stride of 0 on axis ", axis);
    int64_t reach = 0, &edge = stride < 0 ? below : above;
    overflow = __builtin_mul_overflow(size, count, &size) ||
               __builtin_mul_overflow(stride, count - 1, &reach) ||
               __builtin_add_overflow(edge, reach, &edge);
    if (int64_t next = 0; !overflow && !shape.empty() &&
                          !__builtin_mul_overflow(shape.front(), strides.front(), &next) && next == stride) {
      shape.front() *= count;
    } else {
      shape.insert(shape.begin(), count);
      strides.insert(strides.begin(), stride);
    }
  }
  if (overflow || __builtin_add_overflow(array.offset, below, &lowest) ||
      __builtin_sub_overflow(above, below, &length))
    fail(FERRY_ERR_RANGE, "the size or reach of ", name, " overflows 64 bits");
  if (lowest < 0)
    fail(FERRY_ERR_RANGE, name, " reaches down to byte ", lowest, ", before the start of its buffer");
  if (shape.size() == 1 && strides.front() == unit)
    shape.clear();
  elements.size_ = size;
  elements.first_ = -below;
  return {std::move(elements), checked_view(array.buffer, lowest, length, access, name)};
}

void Elements::copy(const gf::Buffer &span, ferry_access access, const Piece &piece,
                    const gf::Stream &stream) const {
  if (flat())
    return access == FERRY_IN ? stream.copy(piece.packed, piece.offset, span, piece.begin, piece.size)
                              : stream.copy(span, piece.begin, piece.packed, piece.offset, piece.size);
  // A run of elements in C order is a few boxes: each is the largest that starts where the last one ended.
  const auto unit = static_cast<int64_t>(size_of(type_));
  const auto begin = static_cast<int64_t>(piece.begin) / unit;
  const auto end = static_cast<int64_t>(piece.begin + piece.size) / unit;
  for (int64_t at = begin; at < end;) {
    size_t axis = shape_.size() - 1;
    int64_t inner = 1;
    for (; axis != 0 && at % (inner * shape_[axis]) == 0 && inner * shape_[axis] <= end - at; --axis)
      inner *= shape_[axis];
    size_t offset = first_;
    int64_t outer = at / inner;
    for (size_t index = axis + 1; index-- != 0; outer /= shape_[index])
      offset += outer % shape_[index] * strides_[index];

    const auto skipped = static_cast<ptrdiff_t>(axis);
    std::vector<int64_t> box(shape_.begin() + skipped, shape_.end());
    box.front() = std::min((end - at) / inner, shape_[axis] - at / inner % shape_[axis]);
    const gf::Array spread(span, type_, box, {strides_.begin() + skipped, strides_.end()}, offset);
    const gf::Array packed(piece.packed, type_, box, {}, piece.offset + (at - begin) * unit);
    access == FERRY_IN ? stream.copy(packed, spread) : stream.copy(spread, packed);
    at += box.front() * inner;
  }
}

std::byte *host_address(const gf::Buffer &buffer) noexcept {
  void *address = nullptr;
  ferry_buffer_host_pointer(buffer.get(), &address);
  return static_cast<std::byte *>(address);
}

} // namespace ferry::mpi
