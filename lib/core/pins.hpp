// Which host memory is pinned, and for whom.
#pragma once

#include "core/footprint.hpp"
#include "driver/driver.hpp"
#include "support/list.hpp"

namespace ferry::pins {

/// A wrap's wish to be pinned. Vendors refuse to pin a byte twice, so a request that overlaps an
/// earlier one waits: it uses that one's pin if it lies within it, and is granted when that one ends.
struct Request : Link<Request> {
  enum class State { waiting, ours, foreign };

  driver::Session *session = nullptr;
  RefCounted *wrap = nullptr; ///< The pin is used only while this has references.
  Range range;
  State state = State::waiting;
};

/// If the vendor fails, throws, unless the request is `optional`.
void add(Request &request, bool optional);
/// Once no work uses the pin. The vendor's call may wait for the device.
void remove(Request &request) noexcept;

/// For a pool's pinned block.
void add_block(const driver::Session &session, Range range);
void remove_block(const driver::Session &session, Range range) noexcept;

/// Whether the whole range is pinned for the session. If so, it stays pinned for the operation that
/// `footprint` belongs to.
bool cover(const driver::Session &session, Range range, Footprint &footprint);

} // namespace ferry::pins
