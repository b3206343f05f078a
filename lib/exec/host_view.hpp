// Device memory, for as long as the CPU may address it.
#pragma once

#include "exec/engine.hpp"
#include "os/settings.hpp"
#include "support/small_vector.hpp"

namespace ferry {

/// For device memory.
inline bool mappable(const driver::Address &address) noexcept {
  return address.session->caps().mappable && !address.is_adopted_pointer();
}
/// Whether the CPU, and not a device, should move the elements there. A GPU that can be mapped is faster.
inline bool suits_cpu(const driver::Address &address) noexcept {
  return address.on_host() || address.session->caps().host_kernels ||
         (mappable(address) && !address.session->info().is_gpu && !settings().force_staging);
}

/// Up to two contexts' memory. Each allocation is mapped once, and only if the CPU has no other way to it.
class HostView : Immovable {
public:
  ~HostView();

  /// The memory is the host's, or its device has Caps::host_kernels or Caps::mappable.
  void add(const driver::Address &start, size_t size, driver::MapFor use) {
    if (!start.on_host() && !start.session->caps().host_kernels)
      add_region(start, size, use);
  }
  [[nodiscard]] size_t mappings() const noexcept { return regions_.size(); }

  /// Blocks until pointer() may be used for what was added.
  void open();
  [[nodiscard]] std::byte *pointer(const driver::Address &address) const noexcept;
  /// The same as an address. One in a file stays as it is.
  [[nodiscard]] driver::Address address(const driver::Address &given) const noexcept {
    return given.in_file() ? given : driver::Address{pointer(given)};
  }
  /// Blocks until the devices have what was written.
  void close();

private:
  struct Region {
    driver::Address start;
    size_t size;
    driver::MapFor use;
    std::byte *bytes;
    driver::Channel *channel;
  };

  void add_region(const driver::Address &start, size_t size, driver::MapFor use);

  SmallVector<Region, 2> regions_;
  std::array<std::optional<driver::Channel>, 2> channels_;
};

} // namespace ferry
