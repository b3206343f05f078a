// Finds the PTX in what cuModuleLoadDataEx is given. The simulator cannot run a cubin's machine code, so it
// runs the PTX that the cubin was made from, which -lineinfo leaves in it.
#pragma once

#include "ptx/program.hpp"

#include <cuda.h>

namespace sim {

struct BadImage {
  CUresult code;
  std::string log;
};

// Like the real driver, this believes the sizes in the image. Throws BadImage or ptx::Unsupported.
ptx::Program read_image(const char *image, int architecture, int driver_version);

} // namespace sim
