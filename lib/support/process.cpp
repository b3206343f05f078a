#include "support/process.hpp"

#include "support/error.hpp"
#include "support/workers.hpp"

#include <cstdlib>
#include <pthread.h>

namespace ferry::process {

constinit std::atomic<uint32_t> detail::epoch{1};
constinit std::atomic<bool> detail::stopped{false};

namespace {

[[gnu::constructor]] void notice_forks() {
  pthread_atfork(nullptr, nullptr, [] { detail::epoch.fetch_add(1, std::memory_order_relaxed); });
}

void stop() {
  if (!detail::stopped.exchange(true))
    Workers::stop_all();
}

} // namespace

void fail_stopped() {
  Failure(FERRY_ERR_DEVICE_LOST, "the library has stopped, because the process is exiting").raise();
}

void stop_first_at_exit() noexcept { std::atexit(stop); }

} // namespace ferry::process
