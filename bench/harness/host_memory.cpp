#include "harness/host_memory.hpp"

#include "common/text.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <malloc.h>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

namespace cli::bench {
namespace {

std::optional<uint64_t> process_status(const char *label, uint64_t unit) {
  std::ifstream status("/proc/self/status");
  uint64_t number = 0;
  for (std::string word; status >> word;)
    if (word == label && status >> number)
      return number * unit;
  return std::nullopt;
}

std::optional<uint64_t> resident_peak_bytes() { return process_status("VmHWM:", 1024); }

} // namespace

HostMemory::HostMemory(size_t size) {
  void *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "cannot allocate " + format_size(size));
  madvise(address, size, MADV_HUGEPAGE); // Only advice: small pages work too.
  bytes_ = {static_cast<uint8_t *>(std::memset(address, 0, size)), size};
}

HostMemory::~HostMemory() { munmap(bytes_.data(), bytes_.size()); }

uint64_t physical_memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::optional<uint64_t> thread_count() { return process_status("Threads:", 1); }

ResidentPeak::ResidentPeak() {
  std::ofstream control("/proc/self/clear_refs");
  if (control << "5" << std::flush) // Lowers the recorded peak to what is resident now.
    start_ = resident_peak_bytes();
}

std::optional<uint64_t> ResidentPeak::growth() const {
  const auto peak = resident_peak_bytes();
  if (!start_ || !peak)
    return std::nullopt;
  return std::max(*peak, *start_) - *start_;
}

} // namespace cli::bench
