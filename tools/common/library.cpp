#include "common/library.hpp"

#include "common/arguments.hpp"

#include <algorithm>
#include <cstring>

namespace cli {
namespace {

template <class Info>
std::vector<Info> list(ferry_status (*get_count)(size_t *), ferry_status (*get_info)(size_t, Info *)) {
  size_t count = 0;
  require(get_count(&count));
  std::vector<Info> infos(count);
  for (size_t i = 0; i < count; ++i) {
    infos[i].struct_size = sizeof(Info);
    require(get_info(i, &infos[i]));
  }
  return infos;
}

// Only the library knows which spellings of a name there are, so open the device and ask it.
Device named_device(const char *name) {
  ferry_ctx *ctx = nullptr;
  const ferry_status status = ferry_ctx_make(name, 0, &ctx);
  const Context context(ctx);
  if (status == FERRY_ERR_INVALID)
    throw UsageError(ferry_last_error());
  require(status);
  Device device{};
  device.struct_size = sizeof device;
  require(ferry_ctx_get_device(ctx, &device));
  return device;
}

} // namespace

Context make_context(const Device &device, uint32_t flags) {
  ferry_ctx *ctx = nullptr;
  require(ferry_ctx_make(device.name, flags, &ctx));
  return Context(ctx);
}

Buffer make_buffer(const Context &context, size_t size, uint32_t flags) {
  ferry_buffer *buffer = nullptr;
  require(ferry_buffer_alloc(context.get(), size, flags, &buffer));
  return Buffer(buffer);
}

Stream make_stream(const Context &context) {
  ferry_stream *stream = nullptr;
  require(ferry_stream_make(context.get(), 0, &stream));
  return Stream(stream);
}

std::string route_between(ferry_buffer *dst, ferry_buffer *src) {
  const char *route = nullptr;
  require(ferry_buffer_route(dst, src, &route));
  return route;
}

Kernel make_kernel(const Context &context, const char *text, const char *entry) {
  const ferry_kernel_source source = ferry_source_portable(text, entry);
  ferry_kernel *kernel = nullptr;
  const ferry_status status = ferry_kernel_make(context.get(), &source, &kernel);
  if (status == FERRY_ERR_UNSUPPORTED)
    throw NoCompiler(ferry_last_error());
  require(status);
  return Kernel(kernel);
}

ferry_grid grid_for(const Kernel &kernel, uint64_t count) {
  uint32_t threads = 0;
  require(ferry_kernel_get_max_threads(kernel.get(), &threads));
  return ferry_grid_for(count, std::min(threads, 256U));
}

std::string library_version() {
  const uint32_t version = ferry_version();
  return std::to_string(version >> 16) + '.' + std::to_string(version >> 8 & 0xFF) + '.' +
         std::to_string(version & 0xFF);
}

std::vector<ferry_driver_info> all_drivers() { return list(ferry_driver_count, ferry_driver_get_info); }

std::vector<Device> all_devices() { return list(ferry_device_count, ferry_device_get_info); }

Device default_device() { return named_device(nullptr); }

std::vector<Device> named_devices(const std::vector<std::string> &names) {
  std::vector<Device> devices;
  for (const auto &name : names) {
    const Device device = named_device(name.c_str());
    const auto same = [&](const Device &other) { return std::strcmp(other.name, device.name) == 0; };
    if (std::none_of(devices.begin(), devices.end(), same))
      devices.push_back(device);
  }
  return devices;
}

} // namespace cli
