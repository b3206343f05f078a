// The library's threads.
#pragma once

#include "os/signal_mask.hpp"
#include "support/error.hpp"
#include "support/list.hpp"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

namespace ferry {

/// Something to run on a library thread. It may be posted again as soon as it has started.
class Job : public Link<Job> {
public:
  virtual void run() noexcept = 0;

protected:
  ~Job() = default;
};

/// A set of threads that start on demand and end when idle. They inherit nothing from their creator.
class Workers {
public:
  /// Short jobs, and user code: they pass held work to vendors, and run host and release functions.
  static Workers &dispatchers();
  /// Long copies, by the CPU or through the staging ring.
  static Workers &copiers();
  /// Short copies, which must not queue behind long ones.
  static Workers &small_copiers();
  /// Each takes a share of one large host copy.
  static Workers &assistants();
  /// Each runs one launch that no vendor's queue takes whole: kernels may run for any time, and must
  /// not keep copies from their threads.
  static Workers &launchers();
  /// Each takes a share of a kernel on the host.
  static Workers &cores();
  /// Frees and unpins, which can wait for all of a vendor's work. Each backend has one thread for them,
  /// so that they hold up nothing else.
  static Workers &deferred_free(const void *backend);
  /// The one thread that polls vendors' fences.
  static Workers &poller();

  /// While any lives, no set loses its last thread. Work that has one can therefore always run.
  class Reservation : Immovable {
  public:
    /// Throws if `set`, the dispatchers, the copiers or the poller has no thread and cannot start one.
    explicit Reservation(Workers &set);
    ~Reservation();

  private:
    Reservation();
  };

  /// While no context is open, threads end as soon as they are idle.
  static void count_context(int change) noexcept;
  /// For the poller's thread: tries again for the sets that have jobs and could not start a thread.
  static void retry_starting_threads() noexcept;
  /// Ends every thread that is not in user code. For exit(), once process::stopped() is true.
  static void stop_all() noexcept;
  /// Whether that has been done. With `user_code_too`, whether no thread is in user code either.
  static bool all_stopped(bool user_code_too) noexcept;

  /// An `eager` thread looks for its next job for a moment before it sleeps.
  Workers(const char *name, size_t width, bool eager = false) noexcept
      : name_(name), width_(width), eager_(eager) {}

  void post(Job &job) noexcept;
  /// Takes back a job that has not started. Returns whether it did.
  bool cancel(Job &job) noexcept;

  /// How many threads run at once, not counting those in user code.
  [[nodiscard]] size_t width() const noexcept { return width_; }
  [[nodiscard]] bool has_backlog() const noexcept { return backlog_.load(std::memory_order_relaxed) != 0; }
  /// The set that the calling thread belongs to, unless it is in user code.
  static Workers *current() noexcept;

  /// The mask for user code that the calling thread queues: its own or, on a library thread, the program's.
  static SignalMask callers_mask() noexcept;
  /// Calls user code, which may block for ever: another thread takes this one's place meanwhile. A library
  /// thread takes on the `mask`. Returns what the code threw. If there is no other thread and the code
  /// `needs_spare`, it is not called, and the result is empty.
  static std::optional<Failure> call_user(const std::function<void()> &code, const SignalMask *mask,
                                          bool needs_spare = false) noexcept;

private:
  static void for_each_set(const auto &visit) noexcept;
  void ensure_thread();
  // These need the mutex.
  void staff() noexcept;
  int start_thread() noexcept;
  bool wait_for_job(std::unique_lock<std::mutex> &lock) noexcept;
  void work() noexcept;

  const char *const name_;
  const size_t width_;
  const bool eager_;
  std::mutex mutex_;
  std::condition_variable job_posted_;
  List<Job> jobs_;
  std::atomic<size_t> backlog_{0};
  std::atomic<size_t> threads_{0}; // Not counting those in user code.
  std::atomic<size_t> in_user_code_{0};
  size_t idle_ = 0; // Asleep, or still starting.
};

} // namespace ferry
