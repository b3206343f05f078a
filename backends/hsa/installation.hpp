// Where ROCm is on this machine, and which of its GPUs the process may see. It needs no header of AMD's.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace ferry::hsa {

/// The path of the first library that anyone has loaded whose name starts so, or "". PyTorch's copies of
/// ROCm's libraries have no version in their names.
std::string loaded_library(std::string_view stem);

/// Opens the one ROCr that the process is to have: a second copy would find no GPU. Throws if there is none.
void *open_runtime();

/// Where ROCm's other libraries may be: beside that ROCr, then in $ROCM_PATH and /opt/rocm.
std::vector<std::string> library_folders();

/// What opening the kernel driver's /dev/kfd sets errno to, or 0.
int kernel_driver_error() noexcept;

/// Whether the kernel's driver has a GPU that nothing hides from this process. ROCr may not list it all the
/// same.
bool kernel_driver_offers_gpu();

/// HIP's devices, in HIP's order, as indices into the UUIDs of ROCr's GPUs. DLPack and PyTorch count those.
std::vector<size_t> visible_gpus(std::span<const std::string> uuids);

} // namespace ferry::hsa
