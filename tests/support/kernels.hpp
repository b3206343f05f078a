// Short ways to make and launch kernels. They throw if the library refuses.
#pragma once

#include "support/bytes.hpp"
#include "support/handles.hpp"

#include <cstring>

namespace ferry::test {

using Kernel = Handle<ferry_kernel, ferry_kernel_release>;

/// add1(dst, src, count), of int32_t, with a uint64_t count.
extern const char *const add1_source;
/// copy_bytes(dst, src, count, code): copies that many bytes, or with a non-zero int32_t code fails with it.
extern const char *const copy_bytes_source;

ferry_status try_make_kernel(ferry_ctx *ctx, const std::string &text, const char *entry, ferry_kernel **out,
                             std::vector<const char *> options = {}, uint64_t kind = FERRY_SOURCE_PORTABLE);
Kernel make_kernel(ferry_ctx *ctx, const std::string &text, const char *entry,
                   std::vector<const char *> options = {}, uint64_t kind = FERRY_SOURCE_PORTABLE);

/// One device of each driver, of those that have a compiler.
const std::vector<std::string> &compiler_devices();

/// Those of devices() that have a compiler. It says which have none; with CI=true, that is a failure.
const std::vector<std::string> &kernel_devices();

/// Whether the device's kernels have what that OpenCL extension stands for, as every other driver's do. If
/// not, it says that the test is skipped there.
bool has_extension(ferry_ctx *ctx, const std::string &extension);

/// Some platforms compile again for each size of block, so tests keep to this one where they can.
constexpr uint32_t usual_block = 64;

/// With a thread for each of `count`.
ferry_status try_launch(ferry_kernel *kernel, uint64_t count, const std::vector<ferry_arg> &args,
                        ferry_stream *stream);
void launch(ferry_kernel *kernel, uint64_t count, const std::vector<ferry_arg> &args, ferry_stream *stream);

/// It refers to `given`, so use it within the same expression.
ferry_arg value(const auto &given) { return ferry_arg_value(&given, sizeof given); }

template <class T>
ferry_arg host(const std::vector<T> &memory, ferry_access access) {
  return ferry_arg_host(memory.data(), memory.size() * sizeof(T), access);
}

template <class T>
Bytes bytes_of(const std::vector<T> &elements) {
  const auto *first = reinterpret_cast<const uint8_t *>(elements.data());
  return {first, first + elements.size() * sizeof(T)};
}

template <class T>
std::vector<T> download_as(ferry_buffer *src) {
  std::vector<T> elements(ferry_buffer_size(src) / sizeof(T));
  must(ferry_buffer_read(elements.data(), src, 0, elements.size() * sizeof(T)));
  return elements;
}

/// What one thread gives to PUT(number), in a kernel with that `body` after `top`. The body has `zero`, an
/// int32_t that no compiler can know to be 0.
std::vector<int64_t> put_by(const std::string &device, const std::string &top, const std::string &body,
                            std::vector<const char *> options = {});

/// A temporary folder for files that a source includes. Its path has a space.
class Headers {
public:
  Headers();
  Headers(const Headers &) = delete;
  Headers &operator=(const Headers &) = delete;
  ~Headers();

  /// `name` may have folders in it.
  void write(const std::string &name, const std::string &text) const;

  std::string path;
  std::string option; ///< -I with the path.
};

/// `count` integers that rise from `first`.
std::vector<int32_t> counting(size_t count, int32_t first = 0);

} // namespace ferry::test

/// As FOR_EACH_DEVICE, for those that can compile kernels.
#define FOR_EACH_KERNEL_DEVICE()                                                                             \
  const std::string device = GENERATE(from_range(::ferry::test::kernel_devices()));                          \
  CAPTURE(device)

/// For what depends only on the compiler.
#define FOR_EACH_COMPILER()                                                                                  \
  const std::string device = GENERATE(from_range(::ferry::test::compiler_devices()));                        \
  CAPTURE(device)
