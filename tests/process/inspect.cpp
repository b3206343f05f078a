#include "process/inspect.hpp"

#include <dlfcn.h>
#include <malloc.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

/// The fields of a status file under /proc. There are none if its thread has just ended.
std::map<std::string, std::string> read_status(const fs::path &folder) {
  std::map<std::string, std::string> fields;
  std::ifstream file(folder / "status");
  for (std::string key, value; std::getline(file, key, ':') && std::getline(file, value);)
    fields[key] = value.erase(0, value.find_first_not_of(" \t"));
  return fields;
}

size_t bytes_in(const char *field) { return std::stoull(read_status("/proc/self").at(field)) * 1024; }

} // namespace

std::vector<ThreadStatus> all_threads() {
  std::vector<ThreadStatus> threads;
  for (const auto &task : fs::directory_iterator("/proc/self/task")) {
    auto fields = read_status(task);
    if (fields.empty() || fields["Threads"] == "0") // It has ended, or is so far gone that it has no mask.
      continue;
    const auto number = [&](const char *key, int base) { return std::stoull(fields.at(key), nullptr, base); };
    threads.push_back({fields["Pid"], fields["Name"], fields["State"].starts_with('S'), number("SigBlk", 16),
                       number("voluntary_ctxt_switches", 10) + number("nonvoluntary_ctxt_switches", 10)});
  }
  return threads;
}

std::vector<ThreadStatus> library_threads() {
  auto threads = all_threads();
  std::erase_if(threads, [](const ThreadStatus &thread) { return !thread.name.starts_with("ferry-"); });
  return threads;
}

std::string mappings() {
  std::ifstream maps("/proc/self/maps");
  return {std::istreambuf_iterator<char>(maps), {}};
}

size_t open_descriptors() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

size_t resident_bytes() { return bytes_in("VmRSS"); }

size_t peak_resident_bytes() { return bytes_in("VmHWM"); }

size_t heap_bytes_in_use() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return heap.uordblks + heap.hblkhd;
}

bool is_loaded(const char *soname) {
  void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
  if (library)
    dlclose(library);
  return library != nullptr;
}

} // namespace ferry::test
