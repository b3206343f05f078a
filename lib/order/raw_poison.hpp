// The streams that know of poison in the caller's own memory. Each keeps that until its next sync, but
// whoever overwrites the bytes ends it for all.
#pragma once

#include "order/poison.hpp"

namespace ferry::raw_poison {

/// `poison` is a stream's, and has just been added to.
void note(Poison &poison) noexcept;

/// From every stream. While none has any, this takes no lock.
void lift(Range range) noexcept;

/// What any stream knows of those bytes.
Failure find(Range range) noexcept;

} // namespace ferry::raw_poison
