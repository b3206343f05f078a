// Any callable as a task.
#pragma once

#include "support/handles.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace ferry::test {

using Parts = ferry_buffer *const *;
using TaskBody = std::function<ferry_status(Parts, ferry_status)>;

/// A ferry_task_fn whose `user` is a TaskBody, which it deletes.
inline ferry_status run_task(void *user, Parts parts, ferry_status status) {
  return (*std::unique_ptr<TaskBody>(static_cast<TaskBody *>(user)))(parts, status);
}

/// Queues `body`, and throws if it is refused. Catch2's macros are not for use in it.
inline void task(ferry_stream *stream, const std::vector<ferry_arg> &args, TaskBody body) {
  auto *user = new TaskBody(std::move(body));
  const ferry_status status = ferry_stream_task(stream, run_task, user, args.data(), args.size());
  if (status != FERRY_OK)
    delete user;
  must(status);
}

} // namespace ferry::test
