// The floating-point mode, which each thread has for itself and hands to the threads that it starts.
#pragma once

#include "support/immovable.hpp"

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ferry {

/// While it lives, the thread rounds to nearest, keeps subnormals and does not trap. Then its mode and its
/// flags are as they were.
class DefaultFloatMode : Immovable {
public:
#ifdef __x86_64__
  DefaultFloatMode() noexcept : saved_(_mm_getcsr()), rounding_(std::fegetround()) {
    if (rounding_ != FE_TONEAREST) // The C library asks the x87 unit how to round.
      std::fesetround(FE_TONEAREST);
    if ((saved_ & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
      _mm_setcsr(_MM_MASK_MASK);
  }
  ~DefaultFloatMode() {
    if (rounding_ != FE_TONEAREST)
      std::fesetround(rounding_);
    _mm_setcsr(saved_);
  }

private:
  unsigned saved_;
  int rounding_;
#else
  DefaultFloatMode() noexcept {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

private:
  std::fenv_t saved_;
#endif
};

} // namespace ferry
