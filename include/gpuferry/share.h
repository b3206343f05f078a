/** @file
 * Buffers that other processes on this machine use without a copy.
 *
 * Allocate them with FERRY_BUFFER_SHAREABLE. That memory comes from the driver and goes back to it, never
 * through the pool, and holds one file descriptor. With FERRY_BUFFER_PINNED it works on every device.
 * Without, it is FERRY_ERR_UNSUPPORTED on "opencl".
 *
 * Work is ordered within each process, as always, and never between processes. To hand bytes over, finish
 * the work on them (ferry_buffer_sync()) and then tell the other process by your own means.
 */
#ifndef GPUFERRY_SHARE_H
#define GPUFERRY_SHARE_H

#include <gpuferry/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Names a buffer to other processes. It is plain bytes: copy it, send it by any means, and free nothing. */
typedef struct ferry_ticket {
  uint8_t bytes[256];
} ferry_ticket;

/** Blocks until the earlier writes to `buffer` have finished, and describes it. The ticket can be imported
 * any number of times, until this process has released the buffer and all views of its memory, or has ended.
 * @param buffer Allocated with FERRY_BUFFER_SHAREABLE, or a view of such a buffer. The ticket stands for
 *   the view's bytes, and is read-only if the view is.
 * @param out    All zeros after a failure.
 * @return The failure that poisoned the bytes; FERRY_ERR_INVALID for a buffer that is not shareable, or
 *   FERRY_ERR_UNSUPPORTED if it could not have been, as a file cannot. */
ferry_status ferry_buffer_export(ferry_buffer *buffer, ferry_ticket *out);

/** Makes a buffer of the memory that a ticket names, without a copy. It needs nothing of the exporter's
 * threads, and may block as the vendor's call does. The exporter itself may import, and all buffers of the
 * same memory in one process are ordered with each other.
 *
 * The memory stays while the result lives, even if the exporter releases its buffer. Host memory, pinned or
 * not, also outlives the exporter. Device memory does not: release it before the exporter ends.
 * @param ctx   For device memory, a context of that same device, whatever its number is in this process, and
 *   the same one for all tickets of an exporter. For host memory, any context. NULL chooses the device's
 *   shared context or, for host memory, that of "host".
 * @param flags FERRY_BUFFER_READ_ONLY; for host memory, FERRY_BUFFER_PINNED, as for ferry_buffer_wrap(). Each
 *   is implied if the exported buffer had it.
 * @return FERRY_ERR_INVALID for a ticket that is damaged, stale, another user's or another machine's;
 *   FERRY_ERR_UNSUPPORTED for one of another version of the library; FERRY_ERR_CONTEXT_MISMATCH for the wrong
 *   `ctx`; FERRY_ERR_NO_DEVICE if this process cannot see the device. */
ferry_status ferry_buffer_import(ferry_ctx *ctx, const ferry_ticket *ticket, uint32_t flags,
                                 ferry_buffer **out);

#ifdef __cplusplus
}
#endif
#endif
