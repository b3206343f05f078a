// What the function of a Task does. Task, in program.hpp, says what that is.
#pragma once

#include "model/model.hpp"

#include <chrono>

namespace ferry::test::model {

struct TaskBody {
  const Task &task;
  const std::vector<Failures> &expected; ///< For each copy.
  std::vector<uint8_t *> pointers;       ///< For each copy: where its raw side is, if that is in an arena.
  std::chrono::microseconds
      pause; ///< Before each queued copy, so that work that wrongly does not wait gets ahead.

  /// Makes the copies, adds the status of each to `returned`, and gives the task's result.
  ferry_status run(ferry_buffer *const *parts, std::vector<ferry_status> &returned) const;
};

} // namespace ferry::test::model
