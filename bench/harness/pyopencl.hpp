// PyOpenCL as an entrant: bench/pyopencl_worker.py, in a process of its own that takes its turns when told.
#pragma once

#include "harness/job.hpp"

#include <cstdio>
#include <memory>
#include <sys/types.h>

namespace cli::bench {

class PyopenclWorker {
public:
  PyopenclWorker(std::string python, std::string script);
  PyopenclWorker(const PyopenclWorker &) = delete;
  ~PyopenclWorker();

  /// There is one at a time.
  std::unique_ptr<Player> player(size_t bytes, bool two_contexts);

  /// Sends a line, and returns what follows the "ok" of the answer.
  std::string ask(const std::string &line);

private:
  pid_t process_ = 0;
  FILE *answers_ = nullptr;
};

} // namespace cli::bench
