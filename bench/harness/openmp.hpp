// The baseline for kernels on the CPU: plain C with OpenMP. It is compiled when it is needed, so that it
// fits this processor and the command itself links no OpenMP.
#pragma once

#include <cstdint>

namespace cli::bench {

struct OpenMp {
  void (*add1)(uint32_t *dst, const uint32_t *src, uint64_t count);

  /// OpenMP's idle threads spin, which makes its next loop start sooner but would take the cores from
  /// whatever else is being timed. So they exist only between these two.
  void (*start_threads)();
  void (*stop_threads)();
};

/// Compiles it at -O3 -march=native. Throws NoCompiler if that gives nothing that loads.
OpenMp compile_openmp();

} // namespace cli::bench
