#include "events.hpp"

#include <cerrno>
#include <span>
#include <vector>

namespace kfd {

// A signal's event is numbered by its slot in the page of events. The others come after those.
int Events::create(kfd_ioctl_create_event_args &request) {
  const bool for_signal = request.event_type == KFD_IOC_EVENT_SIGNAL;
  uint32_t id = for_signal ? 1 : KFD_SIGNAL_EVENT_LIMIT;
  while (events_.contains(id))
    ++id;
  if (for_signal && id >= KFD_SIGNAL_EVENT_LIMIT)
    return ENOMEM;
  events_[id] = {request.event_type, request.auto_reset != 0};
  request.event_id = request.event_trigger_data = id;
  if (for_signal) {
    request.event_slot_index = id;
    request.event_page_offset = 1; // Any but 0 tells that there is a page.
  }
  return 0;
}

int Events::destroy(uint32_t id) {
  changed_.notify_all();
  return events_.erase(id) != 0 ? 0 : EINVAL;
}

int Events::raise(uint32_t id) {
  const auto found = events_.find(id);
  if (found == events_.end())
    return EINVAL;
  found->second.is_set = true;
  ++found->second.age;
  changed_.notify_all();
  return 0;
}

int Events::reset(uint32_t id) {
  const auto found = events_.find(id);
  if (found == events_.end())
    return EINVAL;
  found->second.is_set = false;
  return 0;
}

void Events::raise_memory_fault(uint32_t gpu_id, uint64_t address) {
  for (auto &[id, event] : events_) {
    if (event.type != KFD_IOC_EVENT_MEMORY)
      continue;
    event.fault.gpu_id = gpu_id;
    event.fault.va = address;
    event.fault.failure.NotPresent = 1;
    raise(id);
  }
}

bool Events::collect(kfd_event_data &waiter, uint64_t age_at_start) {
  const auto found = events_.find(waiter.event_id);
  if (found == events_.end())
    return true;
  Event &event = found->second;
  // A waiter for a signal may say what age it last saw, and so learn of what happened before it came.
  auto &age_seen = waiter.signal_event_data.last_event_age;
  const bool tracks_age = event.type == KFD_IOC_EVENT_SIGNAL && age_seen != 0;
  if (!event.is_set && event.age == (tracks_age ? age_seen : age_at_start))
    return false;

  event.is_set = event.is_set && !event.resets_itself;
  if (tracks_age)
    age_seen = event.age;
  if (event.type == KFD_IOC_EVENT_MEMORY)
    waiter.memory_exception_data = event.fault;
  return true;
}

int Events::wait(kfd_ioctl_wait_events_args &request, std::unique_lock<std::mutex> &lock) {
  const std::span waiters(reinterpret_cast<kfd_event_data *>(request.events_ptr), request.num_events);
  std::vector<uint64_t> ages;
  for (const kfd_event_data &waiter : waiters) {
    const auto found = events_.find(waiter.event_id);
    ages.push_back(found == events_.end() ? 0 : found->second.age);
  }
  const bool raised = changed_.wait_for(lock, std::chrono::milliseconds(request.timeout), [&] {
    bool any = false;
    for (size_t index = 0; index < waiters.size(); ++index)
      any |= collect(waiters[index], ages[index]);
    return any;
  });
  request.wait_result = raised ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

} // namespace kfd
