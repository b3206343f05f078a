// Finds the library's own kernels for a device.
#pragma once

#include "exec/engine.hpp"

namespace ferry {

void load_built_in(Engine &engine, BuiltIn which);

/// Null if the device cannot run it. The first call compiles it, and it lives as long as the engine.
inline driver::Function *built_in(Engine &engine, BuiltIn which) {
  const Engine::BuiltInSlot &slot = engine.built_ins[static_cast<size_t>(which)];
  if (!slot.tried.load(std::memory_order_acquire))
    load_built_in(engine, which);
  return slot.function.get();
}

} // namespace ferry
