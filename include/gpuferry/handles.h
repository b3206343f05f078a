/** @file
 * The opaque, reference-counted handles.
 *
 * A function that makes a handle gives the caller one reference. Release in any order, at any time,
 * from any thread: buffers, streams, events and kernels keep their context alive, and queued work keeps
 * what it uses alive. Release never waits for queued work. NULL is ignored.
 */
#ifndef GPUFERRY_HANDLES_H
#define GPUFERRY_HANDLES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_ctx ferry_ctx;       /**< A device, with its memory pool and default stream. */
typedef struct ferry_stream ferry_stream; /**< Work that runs in the order it was queued. */
typedef struct ferry_event ferry_event;   /**< A point in a stream. */
typedef struct ferry_buffer ferry_buffer; /**< Bytes whose readers and writers are tracked. */
typedef struct ferry_kernel ferry_kernel; /**< Compiled code, loaded in one context. */

/** Adds a reference. */
void ferry_ctx_retain(ferry_ctx *ctx);
/** Drops a reference. The last one frees the vendor's objects: before it returns if the context is
 * idle, otherwise when its work ends. */
void ferry_ctx_release(ferry_ctx *ctx);
/** Adds a reference. */
void ferry_stream_retain(ferry_stream *stream);
/** Drops a reference. Queued work still runs, and ferry_ctx_sync() reports its failure. */
void ferry_stream_release(ferry_stream *stream);
/** Adds a reference. */
void ferry_event_retain(ferry_event *event);
/** Drops a reference. Streams that wait for the event go on waiting. */
void ferry_event_release(ferry_event *event);
/** Adds a reference. */
void ferry_buffer_retain(ferry_buffer *buffer);
/** Drops a reference. With the last one, views included, the memory returns to its context's pool. */
void ferry_buffer_release(ferry_buffer *buffer);
/** Adds a reference. */
void ferry_kernel_retain(ferry_kernel *kernel);
/** Drops a reference. Queued launches still run. */
void ferry_kernel_release(ferry_kernel *kernel);

/** Tells the owner of a wrapped or adopted thing that the library is done with it. It is called once, after
 * the last reference and the last use, with no further call needed: inside the last release or on a library
 * thread. It is not called if the call it was given to failed, nor once the library has stopped for exit().
 */
typedef void (*ferry_release_fn)(void *user);

/** What an operation does with the bytes it is given. `FERRY_IN | FERRY_OUT` is FERRY_INOUT too. */
typedef uint32_t ferry_access;
enum {
  FERRY_INOUT = 0, /**< Reads and writes them. */
  FERRY_IN = 1,    /**< Only reads them. */
  FERRY_OUT = 2    /**< Overwrites them without reading. */
};

#ifdef __cplusplus
}
#endif
#endif
