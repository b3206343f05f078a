// The baseline for "host": memcpy on the calling thread.
#include "harness/host_memory.hpp"
#include "harness/raw.hpp"

#include <cstring>
#include <list>

namespace cli::bench {
namespace {

class RawHost final : public RawDevice {
public:
  Traits traits() const override {
    return {"host", "memcpy", "memcpy", "memcpy", /*queues_copies=*/false, /*shares_pinned_memory=*/false};
  }

  Memory allocate(size_t size) override {
    return reinterpret_cast<Memory>(blocks_.emplace_back(size).bytes().data());
  }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    std::memcpy(address(dst, offset), src.data(), src.size());
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    std::memcpy(dst.data(), address(src, offset), dst.size());
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    std::memcpy(address(dst, dst_offset), address(src, src_offset), size);
  }

  void finish() override {}

private:
  static void *address(Memory memory, size_t offset) { return reinterpret_cast<void *>(memory + offset); }

  std::list<HostMemory> blocks_;
};

} // namespace

std::unique_ptr<RawDevice> open_raw_host() { return std::make_unique<RawHost>(); }

} // namespace cli::bench
