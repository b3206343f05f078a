/** @file
 * A layer over the real NVRTC, which tests find under the name of every release. It adds -lineinfo, so that a
 * cubin holds the PTX that the simulator runs, and counts compilations. Link to it to use these.
 */
#ifndef FERRY_SIM_CUDA_NVRTC_LAYER_H
#define FERRY_SIM_CUDA_NVRTC_LAYER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How often nvrtcCompileProgram has been called. */
uint64_t ferry_nvrtc_compilations(void);

/** How many programs have been created and not destroyed. */
int64_t ferry_nvrtc_programs(void);

/** Makes the next nvrtcCompileProgram return `code` and do nothing. */
void ferry_nvrtc_fail_next(int code);

#ifdef __cplusplus
}
#endif
#endif
