#include "exec/host_view.hpp"

namespace ferry {

using driver::MapFor;

HostView::~HostView() {
  for (const Region &region : regions_)
    if (region.bytes)
      attempt([&] { region.channel->queue().unmap(region.start, region.bytes); });
}

void HostView::add_region(const driver::Address &start, size_t size, MapFor use) {
  for (Region &region : regions_) {
    if (region.start.handle == start.handle && region.start.session == start.session) {
      const size_t last = std::max(region.start.offset + region.size, start.offset + size);
      region.start.offset = std::min(region.start.offset, start.offset);
      region.size = last - region.start.offset;
      region.use = region.use == MapFor::reading && use == MapFor::reading ? use : MapFor::updating;
      return;
    }
  }
  regions_.push_back({start, size, use, nullptr, nullptr});
}

void HostView::open() {
  for (Region &region : regions_) {
    std::optional<driver::Channel> &channel =
        channels_[region.start.session == regions_[0].start.session ? 0 : 1];
    region.channel = channel ? &*channel : &channel.emplace(Engine::of(region.start)->channels());
    region.bytes = region.channel->queue().map(region.start, region.size, region.use);
  }
}

std::byte *HostView::pointer(const driver::Address &address) const noexcept {
  if (address.host)
    return address.host;
  for (const Region &region : regions_)
    if (region.start.handle == address.handle && region.start.session == address.session)
      return region.bytes + (address.offset - region.start.offset);
  return address.session->host_address(address);
}

void HostView::close() {
  for (Region &region : regions_) {
    region.channel->queue().unmap(region.start, region.bytes);
    region.bytes = nullptr;
  }
  for (std::optional<driver::Channel> &channel : channels_)
    if (channel)
      channel->finish();
}

} // namespace ferry
