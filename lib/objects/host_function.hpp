// User code that runs in a stream.
#pragma once

#include "objects/buffer.hpp"
#include "order/user_code.hpp"

#include <gpuferry/stream.h>

namespace ferry {

/// A checked range of a buffer.
struct BufferArgument {
  Ref<Buffer> buffer;
  size_t offset;
  size_t size;
  Access access;

  void add_use(Footprint &footprint) const {
    if (size != 0)
      buffer->add_use(offset, size, access, footprint);
  }
};

void queue_host_function(Stream &stream, ferry_host_fn function, void *user,
                         std::vector<BufferArgument> arguments);

} // namespace ferry
