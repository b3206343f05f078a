#include "api/checks.hpp"
#include "objects/contexts.hpp"

using namespace ferry;
using namespace ferry::api;

ferry_status ferry_ctx_make(const char *device, uint32_t flags, ferry_ctx **out) {
  return guard(__func__, [&] {
    const Result result(out);
    check_flags(flags, FERRY_CTX_PRIVATE, "FERRY_CTX_PRIVATE");
    process::check_running();
    result.set(contexts::open(device, flags != 0));
  });
}

ferry_status ferry_ctx_set_memory_limit(ferry_ctx *ctx, uint64_t bytes) {
  return guard(__func__, [&] { unwrap(ctx, "ctx").allocator(false).pool().set_limit(bytes); });
}

ferry_status ferry_ctx_get_device(ferry_ctx *ctx, ferry_device_info *info) {
  return guard(__func__, [&] { write_versioned(info, unwrap(ctx, "ctx").info()); });
}

ferry_status ferry_ctx_get_stats(ferry_ctx *ctx, ferry_ctx_stats *stats) {
  return guard(__func__, [&] { write_versioned(stats, unwrap(ctx, "ctx").stats(), "stats"); });
}

ferry_status ferry_ctx_sync(ferry_ctx *ctx) {
  return guard_wait(__func__, [&] {
    Context &context = unwrap_any(ctx, "ctx");
    check_may_block();
    const trace::Waiting waiting("ferry_ctx_sync");
    context.sync();
  });
}

ferry_status ferry_ctx_trim(ferry_ctx *ctx) {
  return guard(__func__, [&] {
    Context &context = unwrap(ctx, "ctx");
    for (const bool pinned : {false, true})
      context.allocator(pinned).pool().trim();
  });
}
