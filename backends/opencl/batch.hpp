// The commands between two fences of a queue.
//
// A command's failure shows only in its own event, and need not stop later ones. So each command has
// an event, and a batch has succeeded only if all of its own have, and all batches that it came after.
#pragma once

#include "opencl/session.hpp"

#include <span>

namespace ferry::opencl {

using Events = std::vector<cl_event>;

void release_all(const Api &cl, Events &events) noexcept;
/// Loses the context, and throws, if one of them has failed.
void wait_for(const Session &session, std::span<const cl_event> events);

class Batch final : public RefCounted {
public:
  /// Empties the arguments. There is one event at least.
  Batch(const Session &session, Events &events, std::vector<Ref<Batch>> &earlier) noexcept;
  ~Batch() override;

  [[nodiscard]] cl_event last() const noexcept { return last_; }

  /// These throw if work has failed. Any threads may call them at once.
  bool reached();
  void await();

private:
  void verify();
  Ref<Batch> unverified_earlier() noexcept;
  void verify_own();

  const Session &session_;
  cl_event last_;
  std::atomic<bool> verified_{false};
  std::mutex mutex_;
  Events events_; // Until they are verified; then only last_ is kept.
  std::vector<Ref<Batch>> earlier_;
};

} // namespace ferry::opencl
