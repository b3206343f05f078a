// User code that runs in a stream.
#pragma once

#include "core/buffer.hpp"

#include <gpuferry/stream.h>

namespace ferry {

/// A checked range of a buffer.
struct BufferArgument {
  Ref<Buffer> buffer;
  size_t offset;
  size_t size;
  Access access;
};

void queue_host_function(Stream &stream, ferry_host_fn function, void *user,
                         std::vector<BufferArgument> arguments);

/// Whether the calling thread is in one. There, waiting for a stream could wait for the function itself.
bool inside_host_function() noexcept;

/// How long an allocation by the calling thread may wait.
inline Pool::Patience callers_patience() noexcept {
  return inside_host_function() ? Pool::Patience::brief : Pool::Patience::full;
}

} // namespace ferry
