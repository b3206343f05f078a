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

/// An entrant's source and destination, each with shift_room to spare.
class Rig final : public Player {
  const std::unique_ptr<RawDevice> device_, other_;
  RawDevice &source_device_;

public:
  using Memory = RawDevice::Memory;

  /// The source is on `other`, if there is one. No byte is written until a contender needs it.
  Rig(const HostSide &host, size_t bytes, std::unique_ptr<RawDevice> device,
      std::unique_ptr<RawDevice> other = nullptr);

  /// Copies are placed at their fastest_shift().
  Contender contender(const Job &job) override;
  /// A job from Job::write to Job::between, with its host memory, or else its destination, at that offset.
  Contender placed(const Job &job, size_t shift);
  size_t fastest_shift(const Job &job);

  /// For work that is no Job. `run` is to leave `expected` in the destination, or in `host` if that is given.
  Contender producing(std::function<void()> run, std::span<const uint8_t> expected,
                      std::span<uint8_t> host = {});

  /// Puts data() in the source.
  void load_source();
  /// For the pinned jobs, in place of memory of the entrant's own. It must have shift_room to spare.
  void use_pinned(std::span<uint8_t> pinned) { pinned_ = pinned; }

  [[nodiscard]] RawDevice &device() const { return *device_; }
  [[nodiscard]] std::span<const uint8_t> data() const { return noise_.first(bytes_); }
  /// Such as "mapped", for a rig of gpuferry's.
  [[nodiscard]] std::string ferry_route() const;

  const std::string name; ///< For messages.
  const Memory src, dst;

private:
  void provide_for(const Job &job);
  void transfer(const Job &job, size_t shift, size_t offset, size_t size);
  Contender chain(const Job &job);
  Contender launches(const Job &job);
  Contender allocations(const Job &job);

  void wipe(Memory memory, size_t size);
  std::span<uint8_t> fetch(Memory memory, size_t offset, size_t size);

  const std::span<uint8_t> noise_, scratch_;
  const size_t bytes_;
  std::span<uint8_t> pinned_;
  bool is_loaded_ = false;
};

} // namespace cli::bench
