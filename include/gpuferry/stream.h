/** @file
 * Streams, and host functions that run in them.
 */
#ifndef GPUFERRY_STREAM_H
#define GPUFERRY_STREAM_H

#include <gpuferry/argument.h>
#include <gpuferry/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Makes a stream. Work on it overlaps work on other streams unless one writes bytes that the other
 * uses. `flags` must be 0. */
ferry_status ferry_stream_make(ferry_ctx *ctx, uint32_t flags, ferry_stream **out);

/** The context's default stream, which a NULL stream stands for in a copy, fill, launch or allocation.
 * The caller gets a reference, and releases it. */
ferry_status ferry_ctx_get_stream(ferry_ctx *ctx, ferry_stream **out);

/** The stream's context, borrowed; NULL for a bad handle. */
ferry_ctx *ferry_stream_ctx(const ferry_stream *stream);

/** Blocks until the work queued so far has finished. Whatever it then reports, that work no longer
 * touches the caller's memory, and the stream stays usable unless its context is lost.
 * @return The first failure on the stream since the last sync, once. */
ferry_status ferry_stream_sync(ferry_stream *stream);

/** Counts the accepted calls that queued work on the stream and are not yet known to have finished.
 * It never waits, is never too low, and reaches 0 by polling alone. */
ferry_status ferry_stream_pending(ferry_stream *stream, size_t *count);

/** A host function. It may block, which holds up only its stream and what depends on it. It may queue
 * work and release handles; blocking calls return FERRY_ERR_INVALID inside it.
 * @param status The failure of one of its inputs, else the stream's unreported one, else FERRY_OK. Its
 *   message is in ferry_last_error().
 * @return A failure to fail the operation, with the message that ferry_last_error() then holds. That poisons
 *   the bytes it was to write. With a failed input, the operation fails whatever is returned. */
typedef ferry_status (*ferry_host_fn)(void *user, ferry_status status);

/** Queues `fn` to run exactly once on a library thread: after earlier work on `stream` and on `args`,
 * and before later work on either. It is only queued.
 * @param stream Not NULL.
 * @param args   `count` buffer arguments, of any contexts; NULL if `count` is 0. The array is copied,
 *   and the buffers are kept alive until `fn` returns. Inside `fn`, those that have a
 *   ferry_buffer_host_pointer() may be used as declared with no sync.
 * @return FERRY_ERR_RANGE or FERRY_ERR_READ_ONLY for such an argument; `fn` is then never called. */
ferry_status ferry_stream_call(ferry_stream *stream, ferry_host_fn fn, void *user, const ferry_arg *args,
                               size_t count);

#ifdef __cplusplus
}
#endif
#endif
