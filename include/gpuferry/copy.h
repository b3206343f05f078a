/** @file
 * Copies and fills, between any two contexts.
 *
 * For all of them: any offset and size works; size 0 within bounds succeeds and queues nothing;
 * overlapping ranges behave like memmove. A range outside its buffer is FERRY_ERR_RANGE, and a
 * read-only destination is FERRY_ERR_READ_ONLY. Raw pointers are tracked by address, like buffers. A
 * raw destination is read-only if a live read-only wrap has any of its bytes.
 *
 * The blocking forms wait for earlier work on their bytes and for nothing else. They return the
 * failure that poisoned their source, or their own, and then poison what they were to write.
 *
 * The _async forms follow earlier work on their stream and on their bytes, and return without waiting
 * for it unless the stream is far behind (see ferry.h). FERRY_OK means queued: a later failure poisons
 * the destination, and ferry_stream_sync() reports it. A stream that belongs to no buffer of the call is
 * FERRY_ERR_CONTEXT_MISMATCH.
 *
 * Raw memory stays poisoned until it is overwritten, or the failed work's stream is synced, through the
 * stream, its context or a later event of it. Do so before freeing it, or its address keeps the poison.
 */
#ifndef GPUFERRY_COPY_H
#define GPUFERRY_COPY_H

#include <gpuferry/handles.h>
#include <gpuferry/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Copies `size` host bytes to `dst` at `offset`, and blocks until they are there. */
ferry_status ferry_buffer_write(ferry_buffer *dst, size_t offset, const void *src, size_t size);

/** Copies `size` bytes of `src` at `offset` to host memory, and blocks until they are there. */
ferry_status ferry_buffer_read(void *dst, ferry_buffer *src, size_t offset, size_t size);

/** Copies `size` bytes between two buffers, and blocks until they are there. */
ferry_status ferry_buffer_copy(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src, size_t src_offset,
                               size_t size);

/** Queues a copy of `size` host bytes to `dst` at `offset`.
 * @param src    Read in stream order: keep it alive, and do not store to it, until the copy has run.
 * @param stream A stream of `dst`'s context, or NULL for that context's default stream. */
ferry_status ferry_buffer_write_async(ferry_buffer *dst, size_t offset, const void *src, size_t size,
                                      ferry_stream *stream);

/** Queues a copy of `size` bytes of `src` at `offset` to host memory.
 * @param dst    Written in stream order: keep it alive, and do not load or store, until the copy has run.
 * @param stream A stream of `src`'s context, or NULL for that context's default stream. */
ferry_status ferry_buffer_read_async(void *dst, ferry_buffer *src, size_t offset, size_t size,
                                     ferry_stream *stream);

/** Queues a copy between two buffers. Either may be released as soon as the call returns.
 * @param stream A stream of either buffer's context, or NULL for the default stream of `dst`'s. */
ferry_status ferry_buffer_copy_async(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                                     size_t src_offset, size_t size, ferry_stream *stream);

/** The arguments of one ferry_buffer_copy_async(). */
typedef struct ferry_copy {
  ferry_buffer *dst;
  size_t dst_offset;
  ferry_buffer *src;
  size_t src_offset;
  size_t size;
} ferry_copy;

/** Queues many copies as one operation, with the result of a loop of ferry_buffer_copy_async(): an entry
 * may read or overwrite what an earlier one wrote. All are checked before any is queued, and the message of
 * a refusal names the entry. If the operation fails later, every destination is poisoned.
 * @param copies Copied before the call returns. May be NULL if `count` is 0. All sources belong to one
 *   context, and all destinations to one; otherwise FERRY_ERR_CONTEXT_MISMATCH.
 * @param stream A stream of either context, or NULL for the default stream of the destinations'. */
ferry_status ferry_buffer_copy_batch_async(const ferry_copy *copies, size_t count, ferry_stream *stream);

/** Queues a fill of `size` bytes at `offset` with a repeated pattern, which starts at `offset`.
 * @param pattern Copied before the call returns.
 * @param pattern_size 1, 2, 4, 8 or 16, and a divisor of `size`; otherwise FERRY_ERR_INVALID.
 * @param stream  A stream of `dst`'s context, or NULL for that context's default stream. */
ferry_status ferry_buffer_fill_async(ferry_buffer *dst, size_t offset, size_t size, const void *pattern,
                                     size_t pattern_size, ferry_stream *stream);

enum {
  FERRY_TRANSFER_MAY_SHARE = 1 /**< Within one context, share the memory instead of copying it. */
};

/** Makes a buffer in `dst_ctx` that will hold those bytes of `src`, and queues the copy. Writing to
 * `src` or releasing it afterwards does not change the result. The allocation is that of
 * ferry_buffer_alloc_async().
 *
 * With FERRY_TRANSFER_MAY_SHARE and `src` in `dst_ctx`, nothing is copied: the result is a view, or
 * for the whole range `src` itself, retained, so later writes to either show in both. A file is always
 * copied.
 * @param stream A stream of either context, or NULL for the default stream of `dst_ctx`. */
ferry_status ferry_buffer_transfer(ferry_ctx *dst_ctx, ferry_buffer *src, size_t offset, size_t size,
                                   uint32_t flags, ferry_stream *stream, ferry_buffer **out);

/** Names the way that a copy from `src` to `dst` travels, as a static string:
 * - "device": the vendor's copy within one context
 * - "peer":   the vendor's copy between two contexts
 * - "dma":    one transfer between a device and pinned memory
 * - "direct": the vendor's copy between a device and pageable memory
 * - "mapped": one hop, through device memory that the host can map
 * - "host":   the CPU copies, since it can address both sides
 * - "staged": in chunks, through the staging ring
 * - "file":   reads and writes of a file: in place for host memory, else through the staging ring
 *
 * A queued copy of up to 64 KiB is "staged" instead of "direct" where the vendor's call could block.
 * Later versions may add names. The first query about two contexts may run a small test copy. */
ferry_status ferry_buffer_route(ferry_buffer *dst, ferry_buffer *src, const char **route);

#ifdef __cplusplus
}
#endif
#endif
