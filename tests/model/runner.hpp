// Makes a program's calls on the library, and compares what they see with the model's plan.
#pragma once

#include "model/model.hpp"

namespace ferry::test::model {

struct Outcome {
  std::string mismatch;    ///< Empty if the library did all that the plan says.
  uint64_t operations = 0; ///< Steps that called the library.
  uint64_t bytes_compared = 0;
  uint64_t failures_seen = 0; ///< Reports of a planted failure.
};

/// Returns once the program's work has ended and its handles are released, whatever the outcome.
Outcome run(const Plan &plan);

} // namespace ferry::test::model
