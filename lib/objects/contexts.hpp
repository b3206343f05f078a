// Every open context of the process, and each device's shared one.
#pragma once

#include "objects/context.hpp"

namespace ferry::contexts {

/// `device` is as for ferry_ctx_make().
Ref<Context> open(const char *device, bool is_private);
/// The context that stands for the vendor's, made if there is none yet.
Ref<Context> adopt(const driver::Loaded &backend, const driver::Origin &origin);
/// For a context that is closing.
void forget(Context &context) noexcept;

/// Visits all of them, under no lock. One may be closing meanwhile.
void for_each(const std::function<void(Context &)> &visit);
/// Whether every context that counts is Context::quiet().
bool quiet(const std::function<bool(const driver::Session &)> &counts) noexcept;
/// The same, for those that share pinned memory with `session`.
bool quiet(const driver::Session &session) noexcept;

} // namespace ferry::contexts
