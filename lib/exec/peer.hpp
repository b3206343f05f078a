// Whether the vendor's copy between two contexts works. On some machines it reports success and loses
// the data, so each ordered pair is tried once with bytes of our own.
#pragma once

#include "exec/engine.hpp"

namespace ferry {

/// Empty if that has not been tried yet.
std::optional<bool> known_peer_copy(Engine &dst, Engine &src) noexcept;

/// Tries it if need be, which waits for a few small copies.
bool peer_copy_works(Engine &dst, Engine &src) noexcept;

} // namespace ferry
