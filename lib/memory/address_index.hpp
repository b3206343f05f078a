// The process's tracked host memory, and the device memory that was adopted by its pointer, by address.
#pragma once

#include "order/footprint.hpp"
#include "support/list.hpp"

namespace ferry::address_index {

enum class CoverKind : uint8_t {
  writable,
  read_only, ///< No raw pointer may write the bytes, until the cover lingers or is undone.
  /// For one operation on a raw pointer, whose failure has to outlive it: the bytes count as untracked too,
  /// until a user wraps them.
  temporary
};

/// Tracks a wrap's bytes. Those that are tracked already keep their record.
void cover(Range range, uint64_t context, CoverKind kind = CoverKind::writable);
/// Tracks the bytes of a pool's block by its own record.
void cover(Range range, Allocation &record);
/// Undoes one cover() of exactly that range.
void uncover(Range range, CoverKind kind = CoverKind::writable) noexcept;

/// The cover of a wrap that has been released. It stays while the wrap's work is unfinished, so that a
/// new wrap of the same memory is ordered after that work.
struct Lingering : Link<Lingering> {
  Range range;
  CoverKind kind = CoverKind::writable;
  Marks uses; ///< Taken once: later work on an overlapping wrap is not this one's to wait for.
  bool covering = false;
};
/// Fills in `uses`.
void linger(Lingering &cover);
void uncover(Lingering &cover) noexcept;

/// Adds a use of each record in the range, and of the untracked bytes between them. They count as
/// uses of `context`'s buffers or, if that is 0, of the context that first tracked them.
void add_uses(Range range, Access access, uint64_t context, Footprint &footprint);
/// The same for a raw pointer, which is also checked as by check_writable() if the access writes.
void add_raw_uses(Range range, Access access, Footprint &footprint);
/// Throws FERRY_ERR_READ_ONLY if a read-only wrap has any of the bytes, which `name` points to.
void check_writable(Range range, std::string_view name);

} // namespace ferry::address_index
