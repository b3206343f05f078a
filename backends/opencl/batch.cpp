#include "opencl/batch.hpp"

namespace ferry::opencl {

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

Batch::Batch(const Session &session, Events &events, std::vector<Ref<Batch>> &earlier) noexcept
    : session_(session), last_(events.back()), events_(std::exchange(events, {})),
      earlier_(std::exchange(earlier, {})) {}

Batch::~Batch() {
  if (events_.empty())
    session_.cl.ReleaseEvent(last_);
  release_all(session_.cl, events_);
}

bool Batch::reached() {
  cl_int status = CL_QUEUED;
  session_.check(
      session_.cl.GetEventInfo(last_, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr),
      "clGetEventInfo");
  if (status > CL_COMPLETE)
    return false;
  if (status < CL_COMPLETE)
    session_.lose(status);
  verify();
  return true;
}

// For the last event alone, so that the thread wakes once and not for each.
void Batch::await() {
  if (const Failure failure = attempt([&] {
        wait_for(session_, {&last_, 1});
      });
      failure.status() != FERRY_ERR_DEVICE_LOST)
    failure.check();
  verify();
}

// Once the last command has ended, so have all of these. Chains can be too long for recursion, and
// are followed to their end after a failure too, so that destroying them does not recurse either.
void Batch::verify() {
  std::vector<Ref<Batch>> path;
  while (!verified_.load(std::memory_order_acquire)) {
    Batch &batch = path.empty() ? *this : *path.back();
    if (Ref<Batch> earlier = batch.unverified_earlier()) {
      path.push_back(std::move(earlier));
      continue;
    }
    batch.verify_own();
    if (!path.empty())
      path.pop_back();
  }
  session_.health().check();
}

Ref<Batch> Batch::unverified_earlier() noexcept {
  const std::lock_guard lock(mutex_);
  while (!earlier_.empty() && earlier_.back()->verified_.load(std::memory_order_acquire))
    earlier_.pop_back();
  return earlier_.empty() ? Ref<Batch>() : earlier_.back();
}

void Batch::verify_own() {
  const std::lock_guard lock(mutex_);
  if (events_.empty())
    return;
  if (const Failure failure = attempt([&] { wait_for(session_, events_); }); !session_.health().lost())
    failure.check();
  events_.pop_back();
  release_all(session_.cl, events_);
  events_ = Events();
  verified_.store(true, std::memory_order_release);
}

} // namespace ferry::opencl
