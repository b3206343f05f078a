/** @file
 * A mock of /dev/kfd, the kernel's driver for AMD GPUs. Under LD_PRELOAD it gives an unmodified ROCr 6 real
 * GPU agents. It has a page table for each GPU, SDMA engines, AQL queues, events and memory faults.
 *
 * It executes no GPU code. ROCr's own kernels for copies and fills are known by their arguments, and their
 * work is done for them. Any other kernel is counted, completes, and changes nothing.
 *
 * The environment:
 *   FERRY_KFD_TOPOLOGY  the folder that stands for the driver's part of /sys; Topology.cmake writes them
 *   FERRY_KFD_DENY=1    /dev/kfd may not be opened, as for a user who is not in its group
 */
#ifndef FERRY_KFD_CONTROL_H
#define FERRY_KFD_CONTROL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_kfd_stats {
  uint64_t sdma_bytes;   /**< Copied by SDMA engines. */
  uint64_t blit_bytes;   /**< Copied by ROCr's kernels, which take compute units from the application. */
  uint64_t kernels;      /**< Other kernels. */
  uint32_t last_grid[3]; /**< Of the last of those, in threads. */
} ferry_kfd_stats;

/** What has happened since the last call. */
ferry_kfd_stats ferry_kfd_take_stats(void);

#ifdef __cplusplus
}
#endif
#endif
