// Failures: thrown as gpuferry::Error, and kept while a message is seen through to its end.
#pragma once

#include <gpuferry/ferry.hpp>
#include <gpuferry/mpi.h>

#include <optional>
#include <sstream>

namespace ferry::mpi {

namespace gf = gpuferry;

[[noreturn]] void fail(ferry_status status, const auto &...what) {
  std::ostringstream text;
  (text << ... << what);
  throw gf::Error(status, text.str());
}

inline void check_mpi(int code, const char *call) {
  if (code == MPI_SUCCESS)
    return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, text, &length);
  fail(FERRY_ERR_DRIVER, call, ": ", text, " (", code, ")");
}

using Failure = std::optional<gf::Error>;

/// Runs `body`, and keeps what it throws unless there is a failure already. Returns whether it ran through.
bool attempt(Failure &failure, auto body) {
  try {
    body();
    return true;
  } catch (const gf::Error &error) {
    if (!failure)
      failure = error;
  } catch (const std::bad_alloc &) {
    if (!failure)
      failure.emplace(FERRY_ERR_OUT_OF_MEMORY, "out of host memory");
  }
  return false;
}

} // namespace ferry::mpi
