// Values by key, in a folder that processes share without locks.
//
// An entry is one file: a checksum, the key's length, the whole key, and the value. Its name is only a
// hash of the key, so a collision costs a miss. It is written under another name and then renamed.
#pragma once

#include <optional>
#include <string>

namespace ferry::disk_cache {

/// Nothing if there is no entry. Throws if there is one that cannot be trusted.
std::optional<std::string> read(std::string_view key);
/// Removes the entries used longest ago, to stay within the bound. Throws if it cannot write.
void write(std::string_view key, std::string_view value);

} // namespace ferry::disk_cache
