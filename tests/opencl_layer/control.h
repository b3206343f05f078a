/** @file
 * Observes and steers the test layer: a libOpenCL.so.1 that forwards to the system's loader, and makes a
 * forgiving platform behave like the others. Link to it, or put its folder first on LD_LIBRARY_PATH.
 * Every function may be called from any thread.
 *
 * Using an object that has been released, using one kernel's arguments from two threads at once, or naming
 * a function that the layer does not have, aborts the process with a message.
 *
 * The environment, read at first use:
 *   FERRY_CL_DISCRETE=1          devices deny that they share the host's memory
 *   FERRY_CL_NEEDS_FLUSH=1       no command starts until its queue is flushed, or a call blocks on it
 *   FERRY_CL_COPY_RATE=N         reads and writes share one engine of N bytes per second, for benchmarks
 *   FERRY_CL_NO_COMPILER=1       devices have no compiler, and no program can be made from source
 *   FERRY_CL_NO_DOUBLES=1        devices lack cl_khr_fp64 and 64-bit atomics, and a source that names
 *                                `double` does not compile
 *   FERRY_CL_NO_DEVICE=1         no platform has a device
 *   FERRY_CL_BROKEN_PLATFORM=1   the list of platforms starts with one that fails every query
 */
#ifndef FERRY_OPENCL_LAYER_CONTROL_H
#define FERRY_OPENCL_LAYER_CONTROL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_cl_stats {
  /* Since ferry_cl_reset_counts(). */
  uint64_t calls;              /**< Refused ones included. */
  uint64_t transfers;          /**< Reads, writes, copies and fills that were accepted. */
  uint64_t pageable_transfers; /**< Reads and writes of memory outside any mapped pinned buffer. */
  uint64_t device_maps;        /**< Maps of buffers that are not pinned. */
  uint64_t doomed_launches;    /**< That did not run, because of an event in their wait list. */
  uint64_t peak_pinned_bytes;
  /* Now. */
  uint64_t objects;      /**< Contexts, queues, buffers, mappings, programs, kernels and events. */
  uint64_t device_bytes; /**< Of buffers that are not pinned, from their first use. */
  uint64_t pinned_bytes; /**< Of buffers made with CL_MEM_ALLOC_HOST_PTR. */
} ferry_cl_stats;

ferry_cl_stats ferry_cl_get_stats(void);

/** How often a function, such as "clFlush", was called. */
uint64_t ferry_cl_calls(const char *function);

/** Zeroes the counts, and lowers the peak to what is live. */
void ferry_cl_reset_counts(void);

/** The name of the layer's function number `index`, or NULL past the last. */
const char *ferry_cl_function(unsigned index);

/** Makes the `nth` call of `function` from now (1 is the next) give `code` and do nothing. It replaces any
 * earlier request, and an `nth` of 0 only cancels that. */
void ferry_cl_fail_call(const char *function, uint64_t nth, int code);

/** Makes the `nth` transfer or launch from now be accepted, do nothing and end with CL_OUT_OF_RESOURCES.
 * Commands that have its event in their wait list fail too. Nothing else tells: the rest of its queue runs,
 * and clFinish succeeds. An `nth` of 0 cancels. */
void ferry_cl_fail_transfer(uint64_t nth);

/** Whether a failure asked for above has yet to happen. */
int ferry_cl_failure_pending(void);

enum {
  FERRY_CL_TOLD_BY_CALL = 0, /**< The call that first uses the buffer is refused. */
  FERRY_CL_TOLD_BY_EVENT = 1 /**< That call is accepted, and its command fails. */
};
/** Limits the memory of all devices together; 0 lifts the limit. clCreateBuffer succeeds regardless: a
 * buffer takes its memory at first use, and `told_by` says how a shortage shows then. */
void ferry_cl_limit_memory(uint64_t bytes, int told_by);

/** Whether a fill of 2 GiB or more is CL_INVALID_VALUE, as from a driver that counts in 32 bits. */
void ferry_cl_refuse_long_fills(int refuse);

#ifdef __cplusplus
}
#endif
#endif
