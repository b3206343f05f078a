// What Linux says about this process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ferry::test {

struct ThreadStatus {
  bool operator==(const ThreadStatus &) const = default;

  std::string id;
  std::string name;
  bool asleep = false;
  uint64_t blocked_signals = 0; ///< Bit 0 is signal 1.
  uint64_t switches = 0;        ///< How often it has left a CPU, willingly or not.
};

std::vector<ThreadStatus> all_threads();

/// Those whose name starts with "ferry-".
std::vector<ThreadStatus> library_threads();

/// The text of /proc/self/maps.
std::string mappings();

size_t open_descriptors();
size_t resident_bytes();
size_t peak_resident_bytes();

/// What malloc has handed out and not got back. 0 under a sanitizer, which has its own.
size_t heap_bytes_in_use();

/// Whether a shared library is in the process, by its soname.
bool is_loaded(const char *soname);

} // namespace ferry::test
