// Which drivers and devices there are. A driver is loaded when it is first asked about.
#pragma once

#include "driver/driver.hpp"

#include <span>

namespace ferry::driver {

/// Every backend that the library knows, in the order that devices are listed. Defined in backends/.
std::span<const Backend> backends() noexcept;

/// The outcome of loading a backend. It never changes, and is never destroyed.
struct Loaded {
  const Backend *backend = nullptr;
  std::unique_ptr<Driver> driver; ///< Null if it could not be loaded.
  std::string problem;
  bool has_unusable_gpu = false; ///< `problem` says why.
  uint32_t epoch = 0;

  [[nodiscard]] std::span<const ferry_device_info> devices() const noexcept {
    return driver ? std::span(driver->devices) : std::span<ferry_device_info>();
  }
};
const Loaded &load(size_t backend);

struct Device {
  const Loaded *loaded;
  const ferry_device_info *info; ///< The same pointer for the same device.

  [[nodiscard]] std::unique_ptr<Session> open(bool exclusive) const;
  [[nodiscard]] std::unique_ptr<Session> adopt(NativeContext native) const;
};

/// The backend of that name, ready for calls. Throws if it cannot be used, and says why.
const Loaded &require(std::string_view name);

/// Loads every driver.
std::vector<Device> all_devices();
/// "cuda:0, opencl:0, host".
std::string device_list();
/// By the name that a person typed. Null is $FERRY_DEVICE, else the first GPU, else the host; but a GPU
/// that is installed and cannot be used is an error.
Device find_device(const char *name);

} // namespace ferry::driver
