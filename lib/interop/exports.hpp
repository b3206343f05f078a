// Memory that this process shares with others.
#pragma once

#include "interop/ticket.hpp"
#include "objects/buffer.hpp"

namespace ferry::exports {

/// As Buffer::allocate(), for a block that no pool keeps. Host memory comes zeroed.
Ref<Buffer> allocate(Context &context, size_t size, bool pinned, Pool::WaitPolicy policy);

/// Throws if the buffer is not shareable. It does not wait.
Ticket describe(Buffer &buffer);

/// All of the buffer that a ticket names, if this process has exported it and still holds it.
Ref<Buffer> find(const Ticket &ticket);

} // namespace ferry::exports
