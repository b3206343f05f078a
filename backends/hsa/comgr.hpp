// AMD's compiler library, which turns OpenCL C into a code object. It is opened on first use.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::hsa::comgr {

/// Tells one installation from another. Throws FERRY_ERR_UNSUPPORTED if there is none.
std::string identity();

/// `isa` is like "amdgcn-amd-amdhsa--gfx90a". Throws FERRY_ERR_COMPILE with the log.
std::string compile(const driver::Source &source, const std::string &isa);

} // namespace ferry::hsa::comgr
