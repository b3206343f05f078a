// The process's staging memory: a bounded set of slabs, each lent to one transfer at a time.
#pragma once

#include "driver/driver.hpp"

namespace ferry {

struct Slab;

/// A slab, cut into the slots of a ring. Transfers get slabs in the order they asked, but small
/// ones have a line of their own, and long ones leave a slab for them.
class StagingLease : Immovable {
public:
  static constexpr size_t slots = 4;
  static constexpr size_t most_small_bytes = MiB;

  /// Blocks while every slab is lent. The slab is pinned, if that can be done, for the sessions that
  /// will use it; either may be null. `bytes` are those of the whole transfer.
  StagingLease(driver::Session *first, driver::Session *second, size_t bytes);
  ~StagingLease();

  /// These two throw if there is no memory, since the first use of either sets staging up.
  static size_t most_at_once();
  static size_t slot_bytes();
  /// Whether anyone is waiting for a slab.
  static bool wanted();
  [[nodiscard]] std::byte *slot(size_t index) const noexcept;

private:
  Slab *slab_ = nullptr;
};

/// Whether any slab is pinned or allocated by `session`.
bool staging_depends_on(const driver::Session &session) noexcept;

/// Undoes that as a session ends. If one of its slabs is lent, either waits or returns false.
bool detach_staging(driver::Session &session, bool may_wait) noexcept;

/// Once a session that was detached has been destroyed.
void forget_staging(const void *session) noexcept;

} // namespace ferry
