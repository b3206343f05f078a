// The library's threads.
#pragma once

#include "support/error.hpp"
#include "support/list.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace ferry {

/// Something to run on a library thread. It may be posted again as soon as it has started.
class Job : public Link<Job> {
public:
  virtual void run() noexcept = 0;

protected:
  ~Job() = default;
};

/// A set of threads that grows on demand, and shrinks to one when idle.
class Workers {
public:
  /// Short jobs, and user code: they pass held work to vendors, and run host and release functions.
  static Workers &dispatchers();
  /// Jobs that take as long as their data: copies by the CPU or through the staging ring.
  static Workers &copiers();
  /// Each takes a share of one large host copy.
  static Workers &assistants();
  /// Each sees one launch through that a vendor's queue cannot: kernels may run for any time, and must
  /// not keep copies from their threads.
  static Workers &launchers();
  /// Each takes a share of a kernel on the host.
  static Workers &cores();
  /// Frees and unpins, which can wait for all of a vendor's work. Each vendor has one thread for them,
  /// so that they hold up nothing else.
  static Workers &deferred_free(size_t vendor);
  static constexpr size_t most_vendors = 4;
  /// The one thread that polls vendors' fences.
  static Workers &poller();

  /// Makes sure that jobs can run, so that work is refused rather than accepted and never done.
  static void ensure_threads();
  /// Ends every thread that is not in user code. For exit(), once process::stopped() is true.
  static void stop_all() noexcept;

  /// An `eager` thread looks for its next job for a moment before it sleeps.
  Workers(const char *name, size_t width, bool eager = false) noexcept
      : name_(name), width_(width), eager_(eager) {}

  /// As ensure_threads(), for this set.
  void ensure_thread();
  void post(Job &job) noexcept;
  /// Takes back a job that has not started. Returns whether it did.
  bool cancel(Job &job) noexcept;

  /// How many threads run at once, not counting those in user code.
  [[nodiscard]] size_t width() const noexcept { return width_; }
  [[nodiscard]] bool has_backlog() const noexcept { return backlog_.load(std::memory_order_relaxed) != 0; }
  /// The set that the calling thread belongs to, if any.
  static Workers *current() noexcept;

  /// Calls user code, which may block for ever: another thread takes this one's place meanwhile.
  /// Returns what it threw.
  static Failure call_user(void (*function)(void *), void *argument) noexcept;

private:
  void staff() noexcept;
  int start_thread() noexcept;
  void work() noexcept;
  void stop() noexcept;

  const char *const name_;
  const size_t width_;
  const bool eager_;
  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable thread_left_;
  List<Job> jobs_;
  std::atomic<size_t> backlog_{0};
  std::atomic<size_t> threads_{0};
  size_t idle_ = 0; // Asleep, or still starting.
  size_t in_user_code_ = 0;
};

} // namespace ferry
