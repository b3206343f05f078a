// A base for guards, and for objects that others point into.
#pragma once

namespace ferry {

struct Immovable {
  Immovable() = default;
  Immovable(const Immovable &) = delete;
  Immovable &operator=(const Immovable &) = delete;
};

} // namespace ferry
