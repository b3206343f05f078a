#include "memory/pins.hpp"

#include "os/process.hpp"

namespace ferry::pins {

struct Domain {
  std::mutex changing; // Held across the vendor's calls; copies never take it.
  List<Request> waiting;
};

namespace {

using State = Request::State;

struct Pin {
  uint64_t end;
  RefCounted *wrap; // Null for a pool's block, which the caller keeps alive.
};
using Key = std::pair<uintptr_t, uint64_t>; // The pin domain, and the first address.

struct PinTable {
  ShardedLock lock;
  std::atomic<uint64_t> events{0};
  std::map<Key, Pin> pins; // Disjoint within a domain.
  std::map<const void *, Domain> domains;
};
constinit process::Global<PinTable> pin_table;

Key key(const driver::Session &session, uint64_t address) noexcept {
  return {reinterpret_cast<uintptr_t>(session.pin_domain()), address};
}

std::byte *pointer(const Request &request) noexcept {
  return reinterpret_cast<std::byte *>(request.range.begin);
}

/// The last pin that overlaps the range. Needs the lock.
const std::pair<const Key, Pin> *overlapping(const driver::Session &session, Range range) noexcept {
  const Key end = key(session, range.end);
  auto pin = pin_table->pins.lower_bound(end);
  if (pin == pin_table->pins.begin())
    return nullptr;
  --pin;
  return pin->first.first == end.first && pin->second.end > range.begin ? &*pin : nullptr;
}

void insert(const driver::Session &session, Range range, RefCounted *wrap) {
  const std::lock_guard lock(pin_table->lock);
  pin_table->pins.insert_or_assign(key(session, range.begin), Pin{range.end, wrap});
}

void erase(const driver::Session &session, Range range, const RefCounted *wrap) noexcept {
  const std::lock_guard lock(pin_table->lock);
  if (const auto pin = pin_table->pins.find(key(session, range.begin));
      pin != pin_table->pins.end() && pin->second.wrap == wrap)
    pin_table->pins.erase(pin);
}

void try_grant(Request &request) {
  driver::Session &session = *request.session;
  if (const std::lock_guard lock(pin_table->lock.for_reading()); overlapping(session, request.range))
    return;
  const driver::Pinning outcome = session.pin(pointer(request), request.range.end - request.range.begin);
  if (outcome == driver::Pinning::refused)
    return;
  const Failure failure = attempt([&] { insert(session, request.range, request.wrap); });
  if (failure && outcome == driver::Pinning::ours)
    session.unpin(pointer(request));
  failure.check();
  request.state = outcome == driver::Pinning::ours ? State::ours : State::foreign;
}

/// Passes a pin on to a waiting wrap of the very same pages, with no moment unpinned.
bool hand_over(Request &request) noexcept {
  for (Request &heir : request.domain->waiting) {
    if (heir.session == request.session && heir.range == request.range && heir.added < request.released) {
      request.domain->waiting.remove(heir);
      heir.state = request.state;
      const std::lock_guard lock(pin_table->lock);
      if (const auto pin = pin_table->pins.find(key(*heir.session, heir.range.begin));
          pin != pin_table->pins.end() && pin->second.wrap == request.wrap)
        pin->second.wrap = heir.wrap;
      return true;
    }
  }
  return false;
}

} // namespace

void add(Request &request, bool optional) {
  request.added = ++pin_table->events;
  {
    const std::lock_guard lock(pin_table->lock);
    request.domain = &pin_table->domains[request.session->pin_domain()];
  }
  const std::lock_guard lock(request.domain->changing);
  const Failure failure = attempt([&] { try_grant(request); });
  if (!optional)
    failure.check();
  if (request.state == State::waiting)
    request.domain->waiting.push_back(request);
}

void note_release(Request &request) noexcept { request.released = ++pin_table->events; }

bool remove(Request &request, bool may_wait) noexcept {
  std::unique_lock lock(request.domain->changing, std::defer_lock);
  if (may_wait)
    lock.lock();
  else if (!lock.try_lock())
    return false;
  if (request.state == State::waiting) {
    request.domain->waiting.remove(request);
    return true;
  }
  if (hand_over(request))
    return true;
  erase(*request.session, request.range, request.wrap);
  if (request.state == State::ours)
    request.session->unpin(pointer(request));
  for (Request &other : request.domain->waiting) {
    if (other.range.overlaps(request.range) && other.wrap->references() != 0) {
      attempt([&] { try_grant(other); }); // If it fails, copies are staged.
      if (other.state != State::waiting)
        request.domain->waiting.remove(other);
    }
  }
  return true;
}

void add_block(const driver::Session &session, Range range) { insert(session, range, nullptr); }
void remove_block(const driver::Session &session, Range range) noexcept { erase(session, range, nullptr); }

bool cover(const driver::Session &session, Range range, Footprint &footprint) {
  if (!pin_table.peek())
    return false;
  const std::lock_guard lock(pin_table->lock.for_reading());
  const auto *pin = overlapping(session, range);
  return pin && Range{pin->first.second, pin->second.end}.contains(range) &&
         (!pin->second.wrap || footprint.keep(*pin->second.wrap));
}

} // namespace ferry::pins
