// Watches the library's sends and receives, through MPI's profiling interface.
#pragma once

#include <cstddef>
#include <functional>

namespace ferry::test {

/// While it lives, `watch` is called before each MPI_Isend and MPI_Irecv, on the library's threads, one at a
/// time. What it returns, unless that is MPI_SUCCESS, is returned in place of the call.
class Spy {
public:
  using Watch = std::function<int(const void *data, size_t size)>;
  explicit Spy(Watch watch);
  Spy(const Spy &) = delete;
  Spy &operator=(const Spy &) = delete;
  ~Spy();
};

} // namespace ferry::test
