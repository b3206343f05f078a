/** @file
 * Other libraries' objects: adopting theirs, handing out ours, and ordering their work with ours.
 * No vendor's header is needed to include this.
 *
 * Adopted objects stay their owner's: the library never destroys them. It retains OpenCL objects for as
 * long as it uses them. Any other must stay valid until its release function is called or, if it has
 * none, until its handle has been released and the work on it has finished.
 */
#ifndef GPUFERRY_NATIVE_H
#define GPUFERRY_NATIVE_H

#include <gpuferry/argument.h>
#include <gpuferry/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The context for a CUcontext. One that already has a ferry_ctx gives that one, retained, and a primary
 * context gives the device's shared one, as ferry_ctx_make() does.
 * @param release Called with `user` when the ferry_ctx has closed, once for each call. May be NULL.
 * @return FERRY_ERR_NO_DEVICE if the driver cannot be loaded; FERRY_ERR_INVALID if it does not know the
 *   context. */
ferry_status ferry_ctx_adopt_cuda(void *cu_context, ferry_release_fn release, void *user, ferry_ctx **out);

/** The shared context of the device whose hsa_agent_t has the handle `agent`. */
ferry_status ferry_ctx_adopt_hsa(uint64_t agent, ferry_ctx **out);

/** The context for one device of a cl_context. A pair that already has a ferry_ctx gives that one,
 * retained.
 * @param cl_device A cl_device_id of that context. May be NULL if it has only one. */
ferry_status ferry_ctx_adopt_opencl(void *cl_context, void *cl_device, ferry_ctx **out);

/** The context in which CUDA device, managed or pinned memory was allocated, as ferry_ctx_adopt_cuda()
 * gives it. Memory that has no context (cudaMallocAsync, cuMemMap) gives its device's primary one.
 * @param pointer Anywhere in the allocation.
 * @return FERRY_ERR_INVALID if CUDA does not know the pointer. */
ferry_status ferry_ctx_of_cuda_pointer(const void *pointer, ferry_ctx **out);

/** 1 for a CUDA device's primary context, which the CUDA runtime, PyTorch and CuPy use. 0 for any other
 * context, and for a bad handle. */
int ferry_ctx_is_cuda_primary(const ferry_ctx *ctx);

/** Makes a stream of another library's. Work that the owner queued there before a call on the stream
 * comes before that call's work; ferry_stream_sync() and ferry_stream_record() cover it too. The owner's
 * later work is sure to follow ours only inside a bracket: see ferry_stream_begin_native().
 *
 * While the stream is being captured into a CUDA graph, this call and those that queue work on it, wait
 * for it or poll it return FERRY_ERR_UNSUPPORTED and leave the capture valid.
 * @param native  A CUstream (NULL and 1 are the legacy default stream) or an in-order cl_command_queue,
 *   of `ctx`. Each call makes a new ferry_stream.
 * @param release Called with `user` after the last reference and the library's last work. May be NULL.
 * @return FERRY_ERR_CONTEXT_MISMATCH for a stream of another context or device; FERRY_ERR_UNSUPPORTED for
 *   CUDA's per-thread stream (2), an out-of-order queue, and on "hsa" and "host", which have none. */
ferry_status ferry_stream_adopt(ferry_ctx *ctx, void *native, ferry_release_fn release, void *user,
                                ferry_stream **out);

/** Makes `size` bytes of another library's memory a tracked buffer, without a copy. It may overlap other
 * adopted buffers, or lie in a live buffer of `ctx` (which it then keeps alive): work on the same bytes
 * is ordered whichever buffer names them.
 *
 * The library cannot see work that the owner has queued on the memory. Wait for that first, or declare
 * it: an empty bracket on the owner's stream, with the buffer as FERRY_INOUT.
 * @param native  A CUdeviceptr or an HSA pointer, anywhere in an allocation; a cl_mem, which may be a
 *   sub-buffer; with FERRY_BUFFER_USM, a USM or SVM pointer. Pinned host memory, and any memory on "host",
 *   is wrapped as by ferry_buffer_wrap(). May be NULL if `size` is 0.
 * @param flags   FERRY_BUFFER_READ_ONLY, FERRY_BUFFER_USM.
 * @param release Called with `user` when the library is done with the memory. May be NULL.
 * @return FERRY_ERR_INVALID for memory that the driver does not know; FERRY_ERR_RANGE past the end of the
 *   allocation; FERRY_ERR_CONTEXT_MISMATCH for memory of another context. Nothing can check an SVM
 *   pointer. */
ferry_status ferry_buffer_adopt(ferry_ctx *ctx, void *native, size_t size, uint32_t flags,
                                ferry_release_fn release, void *user, ferry_buffer **out);

/** The CUcontext, the cl_context or the hsa_agent_t's handle, borrowed.
 * @return FERRY_ERR_UNSUPPORTED on "host". */
ferry_status ferry_ctx_native(ferry_ctx *ctx, void **native);

/** The CUstream or cl_command_queue, borrowed; for an adopted stream, as it was given. Queue work on it
 * inside a bracket. While a CUstream is being captured into a graph outside a bracket, work for it is
 * refused; to make that safe, each of its operations records an event from this call on.
 * @return FERRY_ERR_UNSUPPORTED on "hsa" and "host". */
ferry_status ferry_stream_native(ferry_stream *stream, void **native);

/** The buffer's pointer or cl_mem, borrowed. Use it inside a bracket, or after ferry_buffer_sync().
 * An empty buffer may give NULL.
 * @param offset The buffer starts this many bytes into `*native`; always 0 where that is a pointer.
 * @return FERRY_ERR_UNSUPPORTED for host memory that the device's own calls cannot name: unpinned wraps
 *   (except on "host"), and pinned memory on "opencl". See ferry_buffer_host_pointer(). The same for a file.
 */
ferry_status ferry_buffer_native(ferry_buffer *buffer, void **native, size_t *offset);

/** For memory that is handed to a library whose work on it cannot be bracketed, such as a DLPack
 * consumer. When the allocation's last buffer is released, the pool does not reuse it: a library thread
 * frees it after the work that has been queued by then, on any stream. That covers the buffer's own context,
 * the device's primary CUDA context and the HIP runtime, if one is loaded; for pinned memory, those of every
 * device. It does nothing to memory that the library did not allocate. */
ferry_status ferry_buffer_bypass_pool(ferry_buffer *buffer);

/** Makes an event that finishes when ferry_buffer_sync() with these arguments would stop waiting, for a
 * wait with a timeout or for ferry_stream_wait(). It never waits, and does not keep the buffer alive.
 * If `access` reads, ferry_event_wait() returns the failure that has poisoned the bytes.
 * @return FERRY_ERR_RANGE; FERRY_ERR_READ_ONLY for a write to such a buffer. */
ferry_status ferry_buffer_record(ferry_buffer *buffer, size_t offset, size_t size, ferry_access access,
                                 ferry_event **out);

/** Opens a bracket around foreign work (cuBLAS, CLBlast), which is then ordered and tracked like a kernel
 * with these arguments. Queue the work on ferry_stream_native(), then call ferry_stream_end_native() from
 * the same thread. On "hsa" and "host" the work may start at once, and must finish before that call.
 *
 * On "cuda" the stream's context is pushed as the thread's current one, so the runtime's calls and libraries
 * go to its device. Ending the bracket pops it, and a call that is refused leaves the current one as it is.
 *
 * The work takes its place in the order now. The call is blocking: it waits for earlier work that the
 * vendor's stream cannot be made to wait for. Until the end, work that depends on the bracket is held
 * back, and this thread's blocking calls (this one included) return FERRY_ERR_INVALID.
 * @param stream Not NULL.
 * @param args   `count` buffer arguments, of the stream's context and not files; NULL if `count` is 0.
 * @return Anything but FERRY_OK opens no bracket. The failure that poisoned an input is returned here,
 *   and fails the operation as it would a kernel. */
ferry_status ferry_stream_begin_native(ferry_stream *stream, const ferry_arg *args, size_t count);

/** Closes this thread's bracket, and restores its former CUDA context. It never waits.
 * @param result Anything but FERRY_OK fails the operation: that poisons the bytes it was to write, and
 *   the stream reports it at its next sync.
 * @return FERRY_OK whatever `result` is; FERRY_ERR_INVALID if this thread has no bracket on `stream`;
 *   FERRY_ERR_UNSUPPORTED, leaving the bracket open, if the stream is being captured. */
ferry_status ferry_stream_end_native(ferry_stream *stream, ferry_status result);

#ifdef __cplusplus
}
#endif
#endif
