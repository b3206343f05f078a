// Which host memory is pinned, and for whom.
#pragma once

#include "driver/driver.hpp"
#include "order/footprint.hpp"
#include "support/list.hpp"

namespace ferry::pins {

struct Domain;

/// A wrap's wish to be pinned. Vendors refuse to pin a byte twice, so a request that overlaps an
/// earlier one waits: it uses that one's pin if it lies within it, and is granted when that one ends.
struct Request : Link<Request> {
  enum class State { waiting, ours, foreign };

  driver::Session *session = nullptr;
  RefCounted *wrap = nullptr; ///< The pin is used only while this has references.
  Range range;

  State state = State::waiting;
  Domain *domain = nullptr;
  uint64_t added = 0; ///< These two count events in the process, to tell which came first.
  uint64_t released = 0;
};

/// If the vendor fails, throws, unless the request is `optional`.
void add(Request &request, bool optional);
/// For the wrap's last release. From then on its memory may be freed, and the address used for other pages.
void note_release(Request &request) noexcept;
/// Once no work uses the pin. The vendor's call may wait for the device, and so may another thread's
/// that it must take its turn after: then, without `may_wait`, it does nothing and returns false.
bool remove(Request &request, bool may_wait) noexcept;

/// For a pool's pinned block.
void add_block(const driver::Session &session, Range range);
void remove_block(const driver::Session &session, Range range) noexcept;

/// Whether the whole range is pinned for the session. If so, it stays pinned for the operation that
/// `footprint` belongs to.
bool cover(const driver::Session &session, Range range, Footprint &footprint);

} // namespace ferry::pins
