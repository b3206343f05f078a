// A copy engine of a set speed, which takes no core while it works.
#include "layer.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

double bytes_per_second() {
  static const char *const text = std::getenv("FERRY_CL_COPY_RATE");
  return text ? std::strtod(text, nullptr) : 0;
}

Clock::time_point booked_to; // Under the state's lock.

} // namespace

bool layer::is_throttled() { return bytes_per_second() > 0; }

cl_int layer::throttle(cl_command_queue queue, Clock::time_point start, size_t size, bool blocking,
                       cl_event *event) {
  const std::chrono::duration<double> time(static_cast<double>(size) / bytes_per_second());
  Clock::time_point end;
  cl_context context = nullptr;
  {
    const Locked state;
    end = booked_to = std::max(booked_to, start) + std::chrono::duration_cast<Clock::duration>(time);
    context = live(state->queues, queue)->second.context;
  }
  if (blocking) {
    std::this_thread::sleep_until(end);
    return REAL(clEnqueueMarkerWithWaitList)(queue, 0, nullptr, event);
  }
  cl_event gate = REAL(clCreateUserEvent)(context, nullptr);
  const cl_int code = REAL(clEnqueueMarkerWithWaitList)(queue, 1, &gate, event);
  std::thread([=] {
    std::this_thread::sleep_until(end);
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    REAL(clReleaseEvent)(gate);
  }).detach();
  return code;
}
