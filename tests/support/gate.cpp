#include "support/gate.hpp"

#include "support/handles.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>

namespace ferry::test {

bool eventually(const std::function<bool()> &condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline)
      return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

void call(ferry_stream *stream, std::function<ferry_status(ferry_status)> body,
          const std::vector<ferry_arg> &args) {
  using Body = decltype(body);
  const auto run_once = [](void *user, ferry_status status) {
    return (*std::unique_ptr<Body>(static_cast<Body *>(user)))(status);
  };
  auto *user = new Body(std::move(body));
  const ferry_status status =
      ferry_stream_call(stream, run_once, user, args.empty() ? nullptr : args.data(), args.size());
  if (status != FERRY_OK)
    delete user;
  must(status);
}

struct Gate::State {
  std::atomic<bool> reached = false;
  std::mutex mutex;
  std::condition_variable opened;
  std::optional<ferry_status> result;

  ferry_status hold() {
    reached = true;
    std::unique_lock lock(mutex);
    if (!opened.wait_for(lock, patience, [this] { return result.has_value(); })) {
      std::fputs("A gate was never opened: a call is waiting for work that it must not wait for.\n", stderr);
      std::abort();
    }
    return *result;
  }
};

Gate::Gate(ferry_stream *stream, const std::vector<ferry_arg> &args) : state_(std::make_shared<State>()) {
  const auto hold = [state = state_](ferry_status) { return state->hold(); };
  call(stream, hold, args);
}

void Gate::open(ferry_status result) {
  if (!state_)
    return;
  const std::lock_guard lock(state_->mutex);
  state_->result = state_->result.value_or(result);
  state_->opened.notify_one();
}

bool Gate::reached() const { return state_->reached; }

void Gate::wait_until_reached() const {
  if (!eventually([this] { return reached(); }))
    throw std::runtime_error("the stream never reached its gate");
}

} // namespace ferry::test
