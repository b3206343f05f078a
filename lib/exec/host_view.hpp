// Device memory, for as long as the CPU may address it.
#pragma once

#include "plan/route.hpp"

namespace ferry {

/// Whether it is the CPU that should move that end's elements about. A GPU that can be mapped is faster.
bool suits_cpu(const Endpoint &end) noexcept;

/// Up to two contexts' memory. Each allocation is mapped once, and only if the CPU has no other way to it.
class HostView {
public:
  HostView() = default;
  HostView(const HostView &) = delete;
  HostView &operator=(const HostView &) = delete;
  ~HostView();

  /// The end is on the host, or its device has Caps::host_kernels or Caps::mappable. Access::write is for
  /// writing every byte.
  void add(const Endpoint &end, size_t size, Access access);
  [[nodiscard]] size_t mappings() const noexcept { return regions_.size(); }

  /// Blocks until pointer() may be used for what was added.
  void open();
  [[nodiscard]] std::byte *pointer(const driver::Address &address) const noexcept;
  /// Blocks until the devices have what was written.
  void close();

private:
  struct Region {
    Context *context;
    driver::Address start;
    size_t size;
    driver::MapFor use;
    std::byte *bytes;
    driver::Channel *channel;
  };

  SmallVector<Region, 2> regions_;
  std::array<std::optional<driver::Channel>, 2> channels_;
};

} // namespace ferry
