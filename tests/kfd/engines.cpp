// The thread that stands for the GPUs' engines. A doorbell is plain memory here, so it has to poll.
#include "driver.hpp"

#include <sys/prctl.h>

#include <csignal>
#include <thread>

namespace kfd {
namespace {

/// Gives each queue a turn. Returns whether any had work.
bool run_queues(Driver &driver) {
  constexpr int packets_per_turn = 16;
  const std::lock_guard lock(driver.mutex);
  bool worked = false;
  for (auto &[id, queue] : driver.queues) {
    if (queue.gpu.faulted || queue.settings.queue_percentage == 0)
      continue;
    const auto run =
        queue.settings.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL ? run_aql_packet : run_sdma_packet;
    try {
      for (int count = 0; count < packets_per_turn && run(driver, queue); ++count)
        worked = true;
    } catch (const MemoryFault &fault) {
      queue.gpu.faulted = true;
      driver.events.raise_memory_fault(queue.gpu.id, fault.address);
    }
  }
  return worked;
}

[[noreturn]] void run_engines() {
  using namespace std::chrono_literals;
  constexpr unsigned eager_polls = 200;
  prctl(PR_SET_NAME, "mock-kfd");
  prctl(PR_SET_TIMERSLACK, 1); // Otherwise the shortest sleep is 50 microseconds.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  for (unsigned idle = 0;; idle = run_queues(Driver::instance()) ? 0 : std::min(idle + 1, eager_polls))
    if (idle != 0)
      std::this_thread::sleep_for(idle < eager_polls ? 10us : 500us);
}

} // namespace

void start_engines() {
  static std::once_flag started;
  std::call_once(started, [] { std::thread(run_engines).detach(); });
}

} // namespace kfd
