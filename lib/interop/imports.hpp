// Memory that other processes share with this one.
#pragma once

#include "interop/ticket.hpp"
#include "objects/buffer.hpp"

namespace ferry {

/// See ferry_buffer_import(). `context` may be null.
Ref<Buffer> import_memory(Context *context, const Ticket &ticket, uint32_t flags);

} // namespace ferry
