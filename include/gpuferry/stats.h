/** @file
 * What a context holds, and what it has done.
 */
#ifndef GPUFERRY_STATS_H
#define GPUFERRY_STATS_H

#include <gpuferry/context.h>

#ifdef __cplusplus
extern "C" {
#endif

/** As ferry_ctx_stats.free_bytes: the driver does not say. */
#define FERRY_UNKNOWN_BYTES UINT64_MAX

/** It may grow at its end: zero it and set `struct_size`, and the library touches no byte past that.
 *
 * Memory is counted in the pool's blocks, which are rounded up. Wrapped and adopted memory, and the
 * process's staging memory, are left out.
 *
 * Work is counted when its call succeeds, from the making of the context on. It counts for the context of
 * its stream; a blocking copy, for that of its destination, or of its source if that is the only buffer. */
typedef struct ferry_ctx_stats {
  size_t struct_size;

  uint64_t free_bytes;   /**< On the device, for all its users; or FERRY_UNKNOWN_BYTES. */
  uint64_t in_use_bytes; /**< Device memory of live buffers. */
  uint64_t cached_bytes; /**< Device memory of released buffers, kept for reuse. */
  uint64_t peak_bytes;   /**< The most that those two have come to together. */
  uint64_t pinned_bytes; /**< Allocated with FERRY_BUFFER_PINNED, in use or cached. */

  /** Bytes copied by each route that ferry_buffer_route() names. */
  uint64_t copied_device;
  uint64_t copied_peer;
  uint64_t copied_dma;
  uint64_t copied_direct;
  uint64_t copied_mapped;
  uint64_t copied_host;
  uint64_t copied_staged;

  /** Times that the library made an operation wait for another stream's work on the same memory. */
  uint64_t waits_inserted;
  /** Operations on memory that needed no such wait: any earlier work on it was on the same stream, was
   * known to have finished, or had been waited for already. */
  uint64_t waits_avoided;

  uint64_t copied_file; /**< Bytes copied to or from a file. */
} ferry_ctx_stats;

/** Fills in `stats`. It never waits for queued work. While other threads use the context, the fields may be
 * from slightly different moments.
 * @return FERRY_ERR_INVALID if `stats` is NULL or its struct_size is not set. */
ferry_status ferry_ctx_get_stats(ferry_ctx *ctx, ferry_ctx_stats *stats);

#ifdef __cplusplus
}
#endif
#endif
