/** @file
 * Buffers: allocated, wrapped around memory or a file, or views of those.
 */
#ifndef GPUFERRY_BUFFER_H
#define GPUFERRY_BUFFER_H

#include <gpuferry/handles.h>
#include <gpuferry/status.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FERRY_BUFFER_PINNED = 1,     /**< Host memory that the device reaches by DMA; alloc and wrap. */
  FERRY_BUFFER_ZERO = 2,       /**< Alloc only; without it the contents are unspecified. */
  FERRY_BUFFER_READ_ONLY = 4,  /**< Wrap, view and adopt only; writes are FERRY_ERR_READ_ONLY. */
  FERRY_BUFFER_USM = 8,        /**< Adopt only, on "opencl": the memory is a USM or SVM pointer. */
  FERRY_BUFFER_SHAREABLE = 16, /**< Alloc only: other processes can import it. See share.h. */
  FERRY_BUFFER_FILE = 32       /**< Never given: ferry_buffer_flags() reports it for a range of a file. */
};

/** Allocates `size` bytes, which may be 0, from the context's pool. The block is idle: no earlier work
 * holds it. When memory is short, or the cache is past its bound, the call may wait for work on
 * released buffers: never inside a host function, and for at most 100 ms without progress behind one.
 * @param flags FERRY_BUFFER_PINNED, FERRY_BUFFER_ZERO, FERRY_BUFFER_SHAREABLE. A GPU's pinned memory is not
 *   mapped in a forked child, unless it is shareable.
 * @return FERRY_ERR_OUT_OF_MEMORY, with the sizes asked for, in use and cached. */
ferry_status ferry_buffer_alloc(ferry_ctx *ctx, size_t size, uint32_t flags, ferry_buffer **out);

/** Like ferry_buffer_alloc(), for first use on `stream`: it may reuse a block that earlier work there
 * still holds. Use on other streams is still correct, and waits for that work. FERRY_BUFFER_ZERO is
 * queued on `stream`.
 * @param stream A stream of `ctx`, or NULL for its default stream. */
ferry_status ferry_buffer_alloc_async(ferry_ctx *ctx, size_t size, uint32_t flags, ferry_stream *stream,
                                      ferry_buffer **out);

/** Makes the caller's host memory a tracked buffer, without a copy. Wraps may overlap, in any
 * contexts, and are ordered with each other by address. Poison outlives the wrap as it would in raw memory
 * (see copy.h), or until `release` is called.
 * @param host    Must stay valid until `release` is called. Without FERRY_BUFFER_PINNED, it is enough
 *   that the buffer has been released and the work on it has finished; with it, the pages may still be
 *   locked then, since unlocking can have to wait for the vendor's other work.
 * @param flags   FERRY_BUFFER_READ_ONLY; FERRY_BUFFER_PINNED locks the pages where the driver can.
 *   Memory that is pinned already is accepted, and stays pinned for its owner. Where pinned wraps
 *   overlap only in part, copies of the later one are staged until the earlier one is released.
 *   Pages that are mapped read-only need both flags, and stay pageable if the device cannot lock them.
 *   Memory that its owner has pinned is reached by DMA without the flag too, as it is by a raw pointer,
 *   except that a source of under 4 KiB is cheaper to stage. It must stay pinned until the work that was
 *   queued on it has finished.
 *   While a read-only wrap or a view of it lives, no call writes its bytes through a raw pointer
 *   either. Another buffer of the same bytes may still be written.
 * @param release Called with `user` when the library is done with the memory. May be NULL. */
ferry_status ferry_buffer_wrap(ferry_ctx *ctx, void *host, size_t size, uint32_t flags,
                               ferry_release_fn release, void *user, ferry_buffer **out);

/** Makes `size` bytes of a regular file, from `offset`, a buffer of `ctx`. It may be an end of any copy or
 * fill, by the route "file", and may be viewed. It has no host pointer, and cannot be a kernel's argument
 * (FERRY_ERR_UNSUPPORTED). Buffers of one file are ordered with each other, however it was opened; a mapping
 * of it is host memory, and is not ordered with them. A read or write that fails, as when the file has
 * shrunk, is FERRY_ERR_IO and poisons its destination. That poison lasts until it is overwritten or, once no
 * buffer of the file is left, until a sync that covers the failed operation has returned.
 * @param fd    It is duplicated, so it may be closed at once, and its position is left alone. If it is open
 * only for reading, the buffer is read-only. With O_DIRECT, any offset and size still work.
 * @param flags FERRY_BUFFER_READ_ONLY.
 * @return FERRY_ERR_INVALID for O_APPEND, or anything but a regular file. FERRY_ERR_RANGE past the end of the
 *   file if the buffer is read-only. Otherwise the file is extended with zeros, and a full disk is
 * FERRY_ERR_IO here, where the file system can tell. */
ferry_status ferry_buffer_wrap_file(ferry_ctx *ctx, int fd, uint64_t offset, uint64_t size, uint32_t flags,
                                    ferry_buffer **out);

/** Queues an operation that follows earlier writes to a file's buffer, and ends when they are on the disk. It
 * fails if any of the buffer's bytes is poisoned. It poisons nothing itself. Once the disk has reported a
 * failure, which may concern any part of the file, a flush succeeds only for bytes that have been written
 * again.
 * @param stream A stream of the buffer's context, or NULL for its default stream.
 * @return FERRY_ERR_INVALID for a buffer that is not a file's. */
ferry_status ferry_buffer_flush_async(ferry_buffer *file, ferry_stream *stream);

/** Makes a buffer of bytes [offset, offset + size) of `buffer`, at any alignment. It shares the memory
 * and keeps it alive. A view of a read-only buffer is read-only.
 * @param flags FERRY_BUFFER_READ_ONLY.
 * @return FERRY_ERR_RANGE outside `buffer`. */
ferry_status ferry_buffer_view(ferry_buffer *buffer, size_t offset, size_t size, uint32_t flags,
                               ferry_buffer **out);

/** The buffer's size; 0 for a bad handle. */
size_t ferry_buffer_size(const ferry_buffer *buffer);

/** Those of FERRY_BUFFER_PINNED, _READ_ONLY, _USM, _SHAREABLE and _FILE that hold for it; 0 for a bad handle.
 */
uint32_t ferry_buffer_flags(const ferry_buffer *buffer);

/** The buffer's context, borrowed; NULL for a bad handle. */
ferry_ctx *ferry_buffer_ctx(const ferry_buffer *buffer);

/** Whether the two name any of the same bytes, through whatever views, wraps, adoptions or imports, and in
 * whichever contexts. An empty buffer overlaps nothing, not even itself. It never waits. Memory that the
 * application itself has mapped at two addresses counts as two pieces of memory.
 * @param result 1 or 0. */
ferry_status ferry_buffer_overlaps(ferry_buffer *a, ferry_buffer *b, int *result);

/** The address of a pinned, wrapped or "host" buffer, valid while the buffer lives; it may be NULL if
 * the buffer is empty. Call ferry_buffer_sync() before loading or storing through it.
 * @return FERRY_ERR_UNSUPPORTED for device memory or a file. */
ferry_status ferry_buffer_host_pointer(ferry_buffer *buffer, void **out);

/** Blocks until the host may make that access to those bytes: FERRY_IN waits for earlier writes, the
 * others for earlier reads too. With FERRY_OUT on memory that has a host pointer, the bytes count as
 * overwritten, which lifts their poison.
 * @return The failure that poisoned the bytes, if the access reads them; FERRY_ERR_RANGE;
 *   FERRY_ERR_READ_ONLY for a write to such a buffer. */
ferry_status ferry_buffer_sync(ferry_buffer *buffer, size_t offset, size_t size, ferry_access access);

#ifdef __cplusplus
}
#endif
#endif
