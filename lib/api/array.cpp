#include "api/checks.hpp"
#include "plan/strided.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

/// A descriptor whose own fields make sense.
class Array {
public:
  Array(const ferry_array *given, const char *name, const char *buffer_name)
      : fields_(required(given, name)), buffer_(unwrap(fields_.buffer, buffer_name)) {
    if (fields_.reserved != 0)
      fail(FERRY_ERR_INVALID, name, "->reserved is not 0");
    if (!is_dtype(fields_.dtype))
      fail(FERRY_ERR_INVALID, name, "->dtype is ", fields_.dtype,
           ", which is none of FERRY_BOOL to FERRY_C128");
    if (fields_.ndim > FERRY_MAX_DIMS)
      fail(FERRY_ERR_INVALID, name, "->ndim is ", fields_.ndim, "; the most is ", FERRY_MAX_DIMS);
    if (fields_.ndim != 0 && !fields_.shape)
      fail(FERRY_ERR_INVALID, name, "->shape is NULL, but ndim is ", fields_.ndim);
    // A stride that overflows is of an array that span() refuses, or that has no elements.
    int64_t dense = size_of(fields_.dtype);
    for (size_t axis = fields_.ndim; axis-- != 0;) {
      strides_[axis] = fields_.strides ? fields_.strides[axis] : dense;
      if (__builtin_mul_overflow(dense, fields_.shape[axis], &dense))
        dense = INT64_MAX;
    }
    too_many_ = dense == INT64_MAX;
  }

  [[nodiscard]] Buffer &buffer() const noexcept { return buffer_; }
  [[nodiscard]] ferry_dtype type() const noexcept { return fields_.dtype; }
  [[nodiscard]] size_t offset() const noexcept { return fields_.offset; }
  [[nodiscard]] std::span<const int64_t> shape() const noexcept { return {fields_.shape, fields_.ndim}; }
  [[nodiscard]] std::span<const int64_t> strides() const noexcept { return {strides_.data(), fields_.ndim}; }
  [[nodiscard]] bool empty() const noexcept { return std::count(shape().begin(), shape().end(), 0) != 0; }

  /// Throws if an element is outside the buffer. `role` names the array.
  [[nodiscard]] Span span(const char *role) const {
    if (empty())
      return {buffer_, 0, 0};
    int64_t below = 0;
    int64_t above = size_of(type());
    bool overflow = too_many_;
    for (size_t axis = 0; axis < fields_.ndim; ++axis) {
      int64_t reach = 0;
      int64_t &edge = strides_[axis] < 0 ? below : above;
      overflow = overflow || __builtin_mul_overflow(strides_[axis], fields_.shape[axis] - 1, &reach) ||
                 __builtin_add_overflow(edge, reach, &edge);
    }
    int64_t first = 0;
    int64_t end = 0;
    if (overflow || __builtin_add_overflow(offset(), below, &first) ||
        __builtin_add_overflow(offset(), above, &end))
      fail(FERRY_ERR_RANGE, "the ", role, "'s size or reach overflows 64 bits, in a buffer of ",
           buffer_.size(), " bytes");
    if (first < 0 || static_cast<size_t>(end) > buffer_.size())
      fail(FERRY_ERR_RANGE, "the ", role, " reaches from byte ", first, " to byte ", end,
           ", but its buffer holds ", buffer_.size());
    return {buffer_, static_cast<size_t>(first), static_cast<size_t>(end - first)};
  }

  [[nodiscard]] std::string description() const {
    return concat(name_of(type()), " of shape ", tuple(shape()),
                  fields_.strides ? concat(" and strides ", tuple(strides())) : "", " at offset ", offset());
  }

private:
  static std::string tuple(std::span<const int64_t> numbers) {
    std::string text;
    for (const int64_t number : numbers)
      join(text, ", ", concat(number));
    return concat("(", text, numbers.size() == 1 ? ",)" : ")");
  }

  const ferry_array fields_;
  Buffer &buffer_;
  std::array<int64_t, FERRY_MAX_DIMS> strides_;
  bool too_many_ = false;
};

/// Pairs the axes from the last, as NumPy does.
Layout broadcast(const Array &dst, const Array &src) {
  for (const Array *array : {&dst, &src})
    if (std::any_of(array->shape().begin(), array->shape().end(), [](int64_t count) { return count < 0; }))
      fail(FERRY_ERR_INVALID, "a shape has a negative count");
  Layout layout{dst.type(), src.type(), {}};
  for (size_t to = dst.shape().size(), from = src.shape().size(); to != 0 || from != 0;) {
    const int64_t count = to != 0 ? dst.shape()[--to] : 1;
    const int64_t given = from != 0 ? src.shape()[--from] : 1;
    if (given != count && given != 1)
      fail(FERRY_ERR_INVALID, "the source's shape does not broadcast to the destination's");
    if (count <= 1)
      continue;
    if (dst.strides()[to] == 0 && !dst.empty())
      fail(FERRY_ERR_INVALID, "the destination overlaps itself, through the stride of 0 on axis ", to);
    layout.axes.push_back(
        {static_cast<uint64_t>(count), dst.strides()[to], given == 1 ? 0 : src.strides()[from]});
  }
  return layout;
}

/// Adds both arrays to the message of a refusal.
auto describing(const Array &dst, const Array &src, auto check) {
  try {
    return check();
  } catch (const Error &error) {
    fail(error.status(), error.what(), ": dst is ", dst.description(), ", and src is ", src.description());
  }
}

} // namespace

ferry_status ferry_array_copy_async(const ferry_array *dst, const ferry_array *src, ferry_stream *stream) {
  return guard(__func__, [&] {
    const Array to(dst, "dst", "dst->buffer");
    const Array from(src, "src", "src->buffer");
    const Layout layout = describing(to, from, [&] { return broadcast(to, from); });
    const Span written = describing(to, from, [&] { return to.span("destination"); });
    const Span read = describing(to, from, [&] { return from.span("source"); });
    check_access(to.buffer(), written.offset, written.size, Access::write, "destination");
    Stream &on = stream_for(stream, to.buffer().context(), from.buffer().context());
    if (!to.empty())
      copy_strided(written, read,
                   {layout, static_cast<int64_t>(to.offset() - written.offset),
                    static_cast<int64_t>(from.offset() - read.offset)},
                   on);
  });
}
