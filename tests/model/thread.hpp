// A thread that lasts for a whole program, since the library tells the threads that call it apart.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace ferry::test::model {

class Thread {
public:
  /// The last job must have been waited for.
  void start(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    job_ = std::move(job);
    changed_.notify_all();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !job_; });
  }

private:
  void serve(const std::stop_token &stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return static_cast<bool>(job_); })) {
      lock.unlock();
      job_();
      lock.lock();
      job_ = nullptr;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::function<void()> job_;
  std::jthread thread_{[this](const std::stop_token &stop) { serve(stop); }};
};

} // namespace ferry::test::model
