// Which entries of a batch may run at once.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

/// Its ranges have been checked, and are not empty.
struct Entry {
  const Buffer *dst;
  size_t dst_offset;
  const Buffer *src;
  size_t src_offset;
  size_t size;
};

/// Entries that may run in any order, with neighbours merged. One that overlaps itself is alone.
using Wave = std::vector<Entry>;

/// Waves that, one after another, give what the entries would. Adds the bytes that they use to `footprint`.
std::vector<Wave> make_waves(const std::vector<Entry> &entries, Footprint &footprint);

} // namespace ferry
