// Cuts a failing program down to the steps that matter.
#pragma once

#include "model/model.hpp"

#include <functional>

namespace ferry::test::model {

struct Failing {
  Plan plan;
  std::string mismatch;
};

/// Runs a plan, and returns its mismatch or nothing.
using Trial = std::function<std::string(const Plan &)>;

/// The shortest program found that fails repeatably. It is `failing` itself if none does.
Failing shrink(Failing failing, const Trial &trial);

} // namespace ferry::test::model
