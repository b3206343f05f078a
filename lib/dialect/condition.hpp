// The arithmetic of #if.
#pragma once

#include "dialect/constant.hpp"

namespace ferry::dialect {

/// `tokens` have had their macros and `defined` replaced. Any word that is left counts as 0.
Constant evaluate_condition(Tokens tokens, const Token &directive);

} // namespace ferry::dialect
