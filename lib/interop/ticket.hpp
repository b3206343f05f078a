// What a ferry_ticket says.
#pragma once

#include "driver/driver.hpp"
#include "os/shared_file.hpp"

#include <gpuferry/share.h>

namespace ferry {

/// What a device is known by in every process. Its name is not: each may see another choice of devices.
struct DeviceIdentity {
  std::array<char, 16> driver; ///< This and `pci` end with a NUL.
  std::array<char, 16> pci;
  std::array<uint8_t, 16> uuid;
  uint64_t ordinal; ///< Only for one that has neither of those.

  static DeviceIdentity of(const ferry_device_info &device) noexcept;
  /// "the cuda device at 0000:3b:00.0".
  [[nodiscard]] std::string description() const;
  bool operator==(const DeviceIdentity &) const = default;
};

struct Ticket {
  /// It holds the bytes of host memory. For device memory it is empty, and tells who has the buffer.
  FileOffer file;
  uint64_t block_size;
  uint64_t offset;
  uint64_t size;
  uint32_t flags;
  uint32_t on_device;
  DeviceIdentity device;
  driver::SharedHandle handle; ///< If on_device.

  /// `version` is the library's.
  [[nodiscard]] ferry_ticket sealed(uint32_t version) const noexcept;
  /// Throws if it is damaged, or of another version.
  static Ticket unsealed(const ferry_ticket &bytes, uint32_t version);
};

} // namespace ferry
