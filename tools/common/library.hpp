// The C API with owning handles, and exceptions in place of statuses.
#pragma once

#include <gpuferry/ferry.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace cli {

/// Throws the library's message unless `status` is FERRY_OK.
inline void require(ferry_status status) {
  if (status != FERRY_OK)
    throw std::runtime_error(ferry_last_error());
}

/// There is no compiler for the job. That leaves it out, and is not a failure.
struct NoCompiler : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Release {
  void operator()(ferry_ctx *ctx) const { ferry_ctx_release(ctx); }
  void operator()(ferry_buffer *buffer) const { ferry_buffer_release(buffer); }
  void operator()(ferry_kernel *kernel) const { ferry_kernel_release(kernel); }
  /// Waits first, so that an exception cannot free host memory that queued work still uses.
  void operator()(ferry_stream *stream) const {
    ferry_stream_sync(stream);
    ferry_stream_release(stream);
  }
};
using Context = std::unique_ptr<ferry_ctx, Release>;
using Buffer = std::unique_ptr<ferry_buffer, Release>;
using Stream = std::unique_ptr<ferry_stream, Release>;
using Kernel = std::unique_ptr<ferry_kernel, Release>;
using Device = ferry_device_info;

Context make_context(const Device &device, uint32_t flags = 0);
Buffer make_buffer(const Context &context, size_t size, uint32_t flags = 0);
Stream make_stream(const Context &context);
std::string route_between(ferry_buffer *dst, ferry_buffer *src);

/// Compiles a portable source. Throws NoCompiler if the device has none.
Kernel make_kernel(const Context &context, const char *text, const char *entry);

/// At least `count` threads, in blocks of 256 if the kernel allows that.
ferry_grid grid_for(const Kernel &kernel, uint64_t count);

/// Such as "0.1.0".
std::string library_version();

std::vector<ferry_driver_info> all_drivers();
std::vector<Device> all_devices();

/// What a program gets that names none. Throws if that is an error.
Device default_device();

/// The devices with those names, each once. Throws if one is not there.
std::vector<Device> named_devices(const std::vector<std::string> &names);

} // namespace cli
