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
    // One pass finds the strides and the reach. A product that overflows is of an array that span() refuses,
    // or that has no elements.
    int64_t dense = above_ = size_of(fields_.dtype);
    for (size_t axis = fields_.ndim; axis-- != 0;) {
      const int64_t count = fields_.shape[axis];
      const int64_t stride = strides_[axis] = fields_.strides ? fields_.strides[axis] : dense;
      fewest_ = std::min(fewest_, count);
      int64_t reach = 0;
      if (__builtin_mul_overflow(dense, count, &dense))
        dense = INT64_MAX;
      if (count > 0 && (__builtin_mul_overflow(stride, count - 1, &reach) ||
                        (reach < 0 ? __builtin_add_overflow(below_, reach, &below_)
                                   : __builtin_add_overflow(above_, reach, &above_))))
        overflow_ = true;
    }
    overflow_ = overflow_ || dense == INT64_MAX;
  }

  [[nodiscard]] Buffer &buffer() const noexcept { return buffer_; }
  [[nodiscard]] ferry_dtype type() const noexcept { return fields_.dtype; }
  [[nodiscard]] size_t offset() const noexcept { return fields_.offset; }
  [[nodiscard]] std::span<const int64_t> shape() const noexcept { return {fields_.shape, fields_.ndim}; }
  [[nodiscard]] std::span<const int64_t> strides() const noexcept { return {strides_.data(), fields_.ndim}; }
  [[nodiscard]] bool empty() const noexcept { return fewest_ == 0; }
  [[nodiscard]] bool has_negative_count() const noexcept { return fewest_ < 0; }

  /// Throws if an element is outside the buffer. `role` names the array.
  [[nodiscard]] Span span(const char *role) const {
    if (empty())
      return {buffer_, 0, 0};
    int64_t first = 0;
    int64_t end = 0;
    if (overflow_ || __builtin_add_overflow(offset(), below_, &first) ||
        __builtin_add_overflow(offset(), above_, &end))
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

  const ferry_array &fields_;
  Buffer &buffer_;
  std::array<int64_t, FERRY_MAX_DIMS> strides_;
  int64_t fewest_ = 1;
  int64_t below_ = 0;
  int64_t above_;
  bool overflow_ = false;
};

/// Pairs the axes from the last, as NumPy does.
Part broadcast(const Array &dst, const Array &src) {
  if (dst.has_negative_count() || src.has_negative_count())
    fail(FERRY_ERR_INVALID, "a shape has a negative count");
  Part layout;
  layout.dst_type = dst.type();
  layout.src_type = src.type();
  for (ptrdiff_t back = -std::max(std::ssize(dst.shape()), std::ssize(src.shape())); back != 0; ++back) {
    const ptrdiff_t to = std::ssize(dst.shape()) + back;
    const ptrdiff_t from = std::ssize(src.shape()) + back;
    const int64_t count = to >= 0 ? dst.shape()[to] : 1;
    const int64_t given = from >= 0 ? src.shape()[from] : 1;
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

[[gnu::flatten]] ferry_status ferry_array_copy_async(const ferry_array *dst, const ferry_array *src,
                                                     ferry_stream *stream) {
  return guard(__func__, [&] {
    const Array to(dst, "dst", "dst->buffer");
    const Array from(src, "src", "src->buffer");
    Part part = describing(to, from, [&] { return broadcast(to, from); });
    const Span written = describing(to, from, [&] { return to.span("destination"); });
    const Span read = describing(to, from, [&] { return from.span("source"); });
    check_access(to.buffer(), written.offset, written.size, Access::write, "destination");
    Stream &on = stream_for(stream, to.buffer().context(), from.buffer().context());
    part.dst = static_cast<int64_t>(to.offset() - written.offset);
    part.src = static_cast<int64_t>(from.offset() - read.offset);
    if (!to.empty())
      copy_strided(written, read, part, on);
  });
}
