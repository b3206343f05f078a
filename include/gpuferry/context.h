/** @file
 * Contexts: a device in use, with its memory pool.
 */
#ifndef GPUFERRY_CONTEXT_H
#define GPUFERRY_CONTEXT_H

#include <gpuferry/device.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FERRY_CTX_PRIVATE = 1 /**< A new context that shares nothing with others on the device. */
};

/** Opens a device, loading only the drivers that it needs. Every caller gets the device's one shared
 * context (the same pointer, retained) unless `flags` has FERRY_CTX_PRIVATE. A lost context is never
 * handed out.
 * @param device A name as in ferry_device_info, in any letter case; "cuda" means "cuda:0". "gpu" is the
 *   first GPU of any driver. NULL means $FERRY_DEVICE, else the first GPU, else "host".
 * @return FERRY_ERR_INVALID for a name or a FERRY_ setting that cannot be understood;
 *   FERRY_ERR_NO_DEVICE, with the reason and the devices there are, for one that is not here. NULL gives
 *   that too, rather than "host", where no GPU can be used although one is installed. */
ferry_status ferry_ctx_make(const char *device, uint32_t flags, ferry_ctx **out);

/** Limits the device memory that the context holds, cached blocks included and pinned ones not.
 * 0 removes the limit. Live buffers are unaffected; idle cached blocks over the limit are freed. */
ferry_status ferry_ctx_set_memory_limit(ferry_ctx *ctx, uint64_t bytes);

/** Describes the context's device. */
ferry_status ferry_ctx_get_device(ferry_ctx *ctx, ferry_device_info *info);

/** Blocks until all work queued so far on the context's streams, or on its buffers, has finished.
 * @return The first failure that one of its streams had yet to report, of the work queued before this
 *   call. All of those then count as reported, but if another thread queued the failed work, that thread's
 *   next sync of the context or the stream, or event of the stream, still gets its failure. */
ferry_status ferry_ctx_sync(ferry_ctx *ctx);

/** Gives idle cached memory back to the driver. A vendor's free may wait for the device. */
ferry_status ferry_ctx_trim(ferry_ctx *ctx);

#ifdef __cplusplus
}
#endif
#endif
