// What the library knows about each address in the process, device pointers included.
#pragma once

#include "order/footprint.hpp"

namespace ferry {
struct KnownBlock;
}

namespace ferry::address_index {

struct Pin {
  const void *domain = nullptr; ///< See Session::pin_domain(). Null for no pin.
  RefCounted *wrap = nullptr;   ///< The pin is used only while this has references. Null for a pool's block.
  Range range;
  bool read_only = false; ///< Devices may not write through it.

  bool operator==(const Pin &) const = default;
};

/// What holds for a range from add() until remove(). Ranges may overlap in any way.
struct Entry {
  Range range;
  Allocation *block = nullptr; ///< It is a pool's block, and its bytes are ordered as that.
  uint64_t context = 0;        ///< Of that block, or of a wrap.
  bool wrap = false;      ///< A live buffer has the bytes, so their poison stays until they are overwritten.
  bool read_only = false; ///< No raw pointer may write them.
  Pin pin{};
  KnownBlock *known = nullptr; ///< Other libraries know a block by these addresses.
};

/// Allocates the index, so that only add() and add_uses() can fail afterwards.
void prepare();
void add(const Entry &entry);
void remove(const Entry &entry) noexcept;

/// Adds the uses that order an access to those bytes, as `context`'s or, if that is 0, as their buffer's.
/// `name` is set for a raw pointer, which may not write a read-only wrap.
void add_uses(Range range, Access access, uint64_t context, const char *name, Footprint &footprint);
/// The block of that context that has the whole range, if it is pinned and no read-only wrap is in the way.
Ref<Allocation> block_of(Range range, uint64_t context) noexcept;
/// The one use that add_uses() gives for a read of a range that is in no block and no pin. Its allocation is
/// null if the range is not such a one.
Use plain_read(Range range) noexcept;
/// Whether one pin of the domain has the whole range. If so, `footprint` keeps that pin alive.
bool is_pinned(const void *domain, Range range, bool writing, Footprint &footprint);
/// Whether any has a byte of it.
bool overlaps_pin(const void *domain, Range range) noexcept;
KnownBlock *known_at(uint64_t address) noexcept;

/// The poison of all memory that is not a pool's.
Poison &poison() noexcept;
/// The caller has been told how those operations ended. Their poison expires, in files too, except in live
/// buffers.
void acknowledge(std::span<const Stretch> told) noexcept;
/// Makes the poison in the range expire, except in live buffers.
void expire_poison(Range range, bool only_acknowledged) noexcept;

} // namespace ferry::address_index
