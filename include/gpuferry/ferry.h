/** @file
 * gpuferry moves data between host memory and devices. This header includes all the others.
 *
 * Results are as if every call ran to completion before the next began, whatever streams, contexts,
 * vendors and threads are involved.
 *
 * Conventions:
 * - The destination comes first and the result last. Sizes and offsets are in bytes.
 * - A call that is refused has queued nothing, changed nothing and set its result handle to NULL.
 *   ferry_last_error() says why.
 * - NULL, a handle of the wrong type or of another copy of this library, unknown flag bits and non-zero
 *   reserved fields are FERRY_ERR_INVALID. With size 0 a raw pointer may be NULL.
 * - A call on a lost context, or after the library has stopped for exit(), is FERRY_ERR_DEVICE_LOST.
 *   A call on a handle that was made before a fork() is FERRY_ERR_FORKED in the child.
 * - Every function may be called from any thread. Those described as blocking return
 *   FERRY_ERR_INVALID inside a host function. pthread_cancel() takes effect after a call, not in it.
 * - A call that queues work first waits for its stream to catch up if that has 16,384 unfinished
 *   operations, or if the memory that the call needs is past the pool's bound. It never waits inside a
 *   host function, task or bracket. Behind one of those or an adopted stream's owner, it goes ahead
 *   after 100 ms without progress, so it cannot deadlock.
 */
#ifndef GPUFERRY_FERRY_H
#define GPUFERRY_FERRY_H

#include <gpuferry/argument.h>
#include <gpuferry/array.h>
#include <gpuferry/buffer.h>
#include <gpuferry/context.h>
#include <gpuferry/copy.h>
#include <gpuferry/device.h>
#include <gpuferry/event.h>
#include <gpuferry/handles.h>
#include <gpuferry/kernel.h>
#include <gpuferry/native.h>
#include <gpuferry/share.h>
#include <gpuferry/stats.h>
#include <gpuferry/status.h>
#include <gpuferry/stream.h>
#include <gpuferry/task.h>

#endif
