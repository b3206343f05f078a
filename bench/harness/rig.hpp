// Does jobs on a RawDevice, and checks their bytes.
#pragma once

#include "harness/host_memory.hpp"
#include "harness/job.hpp"
#include "harness/raw.hpp"

namespace cli::bench {

/// What all rigs share, for jobs of up to `bytes`.
struct HostSide {
  explicit HostSide(size_t bytes);

  const HostMemory noise, scratch;
};

class Rig final : public Player {
public:
  /// The source is on `other`, if there is one.
  Rig(const HostSide &host, size_t bytes, std::unique_ptr<RawDevice> device,
      std::unique_ptr<RawDevice> other = nullptr);

  /// Copies are placed within a page where they are fastest.
  Contender contender(const Job &job) override;
  /// A job from Job::write to Job::between, with its host memory, or else its destination, at that offset.
  Contender placed(const Job &job, size_t shift);

  /// Such as "mapped", for a rig of gpuferry's with two contexts.
  [[nodiscard]] std::string ferry_route() const;

private:
  using Memory = RawDevice::Memory;

  void provide_for(const Job &job);
  void transfer(const Job &job, size_t shift, size_t offset, size_t size);
  Contender chain(const Job &job);
  Contender launches(const Job &job);
  Contender allocations(const Job &job);

  void wipe(Memory memory, size_t size);
  std::span<uint8_t> fetch(Memory memory, size_t offset, size_t size);

  const std::span<uint8_t> noise_, scratch_;
  const size_t bytes_;
  const std::unique_ptr<RawDevice> device_, other_;
  RawDevice &source_device_;
  const std::string name_;
  const Memory src_, dst_;
  std::span<uint8_t> pinned_;
};

/// What the driver that does nothing has been given by this thread: it has no bytes to check.
struct NullCounts {
  static NullCounts now();
  /// Throws unless exactly that many operations have come since, with `size` bytes in all if that is given.
  void require_since(size_t count, std::optional<size_t> size) const;

  uint64_t operations, bytes;
};

} // namespace cli::bench
