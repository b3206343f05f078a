#include "opencl/command_log.hpp"

namespace ferry::opencl {
namespace {

/// Drops the first `count` once they are half of all, so that each costs the same. Returns how many went.
size_t drop_in_bulk(auto &items, size_t count) noexcept {
  if (2 * count < items.size())
    return 0;
  items.erase(items.begin(), items.begin() + static_cast<ptrdiff_t>(count));
  return count;
}

} // namespace

void release_all(const Api &cl, Events &events) noexcept {
  for (cl_event event : events)
    cl.ReleaseEvent(event);
  events.clear();
}

// Some vendors report a failure only here, and not in the event's status.
void wait_for(const Session &session, std::span<const cl_event> events) {
  const cl_int code = session.cl.WaitForEvents(static_cast<cl_uint>(events.size()), events.data());
  if (code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    session.lose(code).raise();
  session.check(code, "clWaitForEvents");
}

uint64_t CommandLog::append(Events &events, std::vector<Point> &followed) {
  const std::lock_guard lock(mutex_);
  make_room(events_, events.size());
  make_room(dependencies_, followed.size());
  for (Point &point : followed)
    dependencies_.push_back({dropped_ + events_.size(), std::move(point)});
  events_.insert(events_.end(), events.begin(), events.end());
  events.clear();
  followed.clear();
  return dropped_ + events_.size();
}

void CommandLog::close() noexcept {
  const std::lock_guard lock(mutex_);
  for (size_t index = index_of(checked_); index < events_.size(); ++index)
    session_.cl.ReleaseEvent(events_[index]);
  checked_ = UINT64_MAX;
  events_ = Events();
  dependencies_.clear();
}

Owned<cl_event> CommandLog::event_at(uint64_t count) {
  const std::lock_guard lock(mutex_);
  cl_event event = checked(count) ? nullptr : events_[index_of(count) - 1];
  if (event)
    session_.check(session_.cl.RetainEvent(event), "clRetainEvent");
  return {event, session_.cl.ReleaseEvent};
}

bool CommandLog::has_ended(uint64_t count) {
  cl_int status = CL_QUEUED;
  session_.check(session_.cl.GetEventInfo(events_[index_of(count) - 1], CL_EVENT_COMMAND_EXECUTION_STATUS,
                                          sizeof status, &status, nullptr),
                 "clGetEventInfo");
  if (status < CL_COMPLETE)
    session_.lose(status);
  return status <= CL_COMPLETE;
}

bool CommandLog::reached(uint64_t count) {
  if (std::unique_lock lock(mutex_); !checked(count)) {
    if (!has_ended(count))
      return false;
    // The next fences will be asked about too, and checking many commands at once costs far less.
    const uint64_t halfway = count + (events_.size() - index_of(count)) / 2;
    count = halfway != count && has_ended(halfway) ? halfway : count;
  }
  check(count);
  return true;
}

// For the last event alone, so that the thread wakes once and not for each.
void CommandLog::await(uint64_t count) {
  if (const Owned<cl_event> event = event_at(count)) {
    cl_event last = event.get();
    if (const Failure failure = attempt([&] {
          wait_for(session_, {&last, 1});
        });
        failure.status() != FERRY_ERR_DEVICE_LOST)
      failure.check();
  }
  check(count);
}

// Once that command has ended, so has all that it followed. Chains can be too long for recursion.
void CommandLog::check(uint64_t count) {
  std::vector<Point> path;
  while (!checked(count)) {
    Point first = path.empty() ? check_own(count) : path.back().log->check_own(path.back().count);
    if (first.log)
      path.push_back(std::move(first));
    else if (!path.empty())
      path.pop_back();
  }
  session_.health().check();
}

/// Checks as far towards `count` as it can. Returns a point that has to be checked before it can go on.
CommandLog::Point CommandLog::check_own(uint64_t count) {
  const std::lock_guard lock(mutex_);
  if (checked(count))
    return {};
  Point first;
  for (; dependencies_met_ < dependencies_.size(); ++dependencies_met_) {
    const auto &[before, point] = dependencies_[dependencies_met_];
    if (before >= count || !point.log->checked(point.count)) {
      first = before < count ? point : Point();
      count = std::min(count, before);
      break;
    }
  }
  dependencies_met_ -= drop_in_bulk(dependencies_, dependencies_met_);
  if (checked(count))
    return first;

  const std::span ended(events_.data() + index_of(checked_), events_.data() + index_of(count));
  if (const Failure failure = attempt([&] { wait_for(session_, ended); }); !session_.health().lost())
    failure.check();
  for (cl_event event : ended)
    session_.cl.ReleaseEvent(event);
  checked_.store(count, std::memory_order_release);
  dropped_ += drop_in_bulk(events_, index_of(count));
  return first;
}

} // namespace ferry::opencl
