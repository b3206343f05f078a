#include "interop/ticket.hpp"

#include "support/hash.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ferry {
namespace {

constexpr std::array magic{'g', 'p', 'u', 'f', 'e', 'r', 'r', 'y'};

/// Every version must keep the first three fields, so that it can tell another's tickets from damaged ones.
struct Envelope {
  std::array<char, 8> start;
  uint64_t checksum; ///< Of all that follows.
  uint64_t version;
  Ticket ticket;
  std::array<uint8_t, sizeof(ferry_ticket) - 24 - sizeof(Ticket)> unused;

  [[nodiscard]] uint64_t sum() const noexcept {
    return hash(std::string_view(reinterpret_cast<const char *>(this), sizeof *this)
                    .substr(offsetof(Envelope, version)));
  }
};
static_assert(std::has_unique_object_representations_v<Envelope>);

std::string version_text(uint64_t version) {
  return concat(version >> 16, ".", (version >> 8) & 255, ".", version & 255);
}

bool makes_sense(const Ticket &ticket) noexcept {
  const uint32_t flags = FERRY_BUFFER_READ_ONLY | (ticket.on_device ? 0 : FERRY_BUFFER_PINNED);
  return ticket.offset <= ticket.block_size && ticket.size <= ticket.block_size - ticket.offset &&
         (ticket.flags & ~flags) == 0 && ticket.device.driver.back() == '\0' &&
         ticket.device.pci.back() == '\0';
}

} // namespace

DeviceIdentity DeviceIdentity::of(const ferry_device_info &device) noexcept {
  DeviceIdentity identity{};
  std::string_view(device.driver).copy(identity.driver.data(), identity.driver.size() - 1);
  std::string_view(device.pci).copy(identity.pci.data(), identity.pci.size() - 1);
  identity.uuid = std::to_array(device.uuid);
  if (identity.pci.front() == '\0' && identity.uuid == decltype(uuid){})
    identity.ordinal = device.ordinal;
  return identity;
}

std::string DeviceIdentity::description() const {
  return pci.front() != '\0' ? concat("the ", driver.data(), " device at ", pci.data())
                             : concat(driver.data(), ":", ordinal);
}

ferry_ticket Ticket::sealed(uint32_t version) const noexcept {
  Envelope envelope{magic, 0, version, *this, {}};
  envelope.checksum = envelope.sum();
  return std::bit_cast<ferry_ticket>(envelope);
}

Ticket Ticket::unsealed(const ferry_ticket &bytes, uint32_t version) {
  const auto envelope = std::bit_cast<Envelope>(bytes);
  const bool whole = envelope.start == magic && envelope.checksum == envelope.sum();
  if (whole && envelope.version != version)
    fail(FERRY_ERR_UNSUPPORTED, "the ticket is from gpuferry ", version_text(envelope.version),
         ", and this is ", version_text(version), "; both processes must use the same version");
  if (!whole || !makes_sense(envelope.ticket))
    fail(FERRY_ERR_INVALID, "the ticket is damaged", envelope.start == magic ? "" : ", or is no ticket",
         "; pass on all ", sizeof bytes, " bytes that ferry_buffer_export wrote, unchanged");
  return envelope.ticket;
}

} // namespace ferry
