// The driver's events, through which a GPU wakes threads.
#pragma once

#include <linux/kfd_ioctl.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

namespace kfd {

/// Those of its functions that serve an ioctl return 0, or a value for errno.
class Events {
public:
  int create(kfd_ioctl_create_event_args &request);
  int destroy(uint32_t id);
  int raise(uint32_t id);
  int reset(uint32_t id);
  /// Waits for any of the events. ROCr never waits for all.
  int wait(kfd_ioctl_wait_events_args &request, std::unique_lock<std::mutex> &lock);

  void raise_memory_fault(uint32_t gpu_id, uint64_t address);

private:
  struct Event {
    uint32_t type;
    bool resets_itself;
    bool is_set = false;
    uint64_t age = 1; ///< Grows each time that it is raised, so that every waiter can tell.
    kfd_hsa_memory_exception_data fault{};
  };

  /// Whether the event has been raised for this waiter. If so, fills in what the waiter is told.
  bool collect(kfd_event_data &waiter, uint64_t age_at_start);

  std::map<uint32_t, Event> events_;
  std::condition_variable changed_;
};

} // namespace kfd
