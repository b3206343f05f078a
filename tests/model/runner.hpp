// Makes a program's calls on the library, and compares what they see with the model's plan.
#pragma once

#include "model/judge.hpp"

namespace ferry::test::model {

/// Returns once the program's work has ended and its handles are released, whatever the outcome.
Outcome run(const Plan &plan);

} // namespace ferry::test::model
