#include "exec/host_view.hpp"

#include "os/settings.hpp"

namespace ferry {

using driver::MapFor;

bool suits_cpu(const Endpoint &end) noexcept {
  if (end.on_host)
    return true;
  return end.context->caps().host_kernels ||
         (!settings().force_staging && end.mappable() && !end.context->info().is_gpu);
}

HostView::~HostView() {
  for (const Region &region : regions_)
    if (region.bytes)
      attempt([&] { region.channel->queue().unmap(region.start, region.bytes); });
}

void HostView::add(const Endpoint &end, size_t size, Access access) {
  if (end.on_host || end.context->caps().host_kernels)
    return;
  const driver::Address &start = end.address;
  const MapFor use = !writes(access) ? MapFor::reading
                     : reads(access) ? MapFor::updating
                                     : MapFor::overwriting;
  for (Region &region : regions_) {
    if (region.start.handle == start.handle && region.context == end.context) {
      const size_t last = std::max(region.start.offset + region.size, start.offset + size);
      region.start.offset = std::min(region.start.offset, start.offset);
      region.size = last - region.start.offset;
      region.use = region.use == MapFor::reading && use == MapFor::reading ? use : MapFor::updating;
      return;
    }
  }
  regions_.push_back({end.context, start, size, use, nullptr, nullptr});
}

void HostView::open() {
  for (Region &region : regions_) {
    std::optional<driver::Channel> &channel = channels_[region.context == regions_[0].context ? 0 : 1];
    region.channel = channel ? &*channel : &channel.emplace(region.context->channels());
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
