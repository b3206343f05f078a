// What every object behind a public handle starts with.
#pragma once

#include "os/process.hpp"
#include "support/ref.hpp"

namespace ferry {

enum class Tag : uint32_t { // Unlikely values, so that a stray pointer is seldom taken for a handle.
  released = 0,
  context = 0x78744346,
  stream = 0x72745346,
  event = 0x74764546,
  buffer = 0x66754246,
  kernel = 0x6e724b46
};

class Handle : public RefCounted {
public:
  [[nodiscard]] Tag tag() const noexcept { return tag_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool inherited() const noexcept { return epoch_ != process::epoch(); }
  [[nodiscard]] bool usable() const noexcept { return process::is_running_in(epoch_); }
  /// False for a handle of another copy of the library.
  [[nodiscard]] bool is_ours() const noexcept { return process::is_own_epoch(epoch_); }

protected:
  explicit Handle(Tag tag, size_t references = 1) noexcept : RefCounted(references), tag_(tag) {}
  ~Handle() override { revoke(); }
  /// For an object that lingers after its last release.
  void revoke() noexcept { tag_.store(Tag::released, std::memory_order_relaxed); }

private:
  std::atomic<Tag> tag_;
  const uint32_t epoch_ = process::epoch();
};

} // namespace ferry
