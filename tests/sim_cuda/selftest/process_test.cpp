// What only the exit status of a whole process shows.
#include "rig.hpp"

#include <sys/wait.h>

#include <cstdlib>

namespace {

int exit_status(const std::string &scenario, const std::string &environment = "") {
  const int status = std::system((environment + " \"$FERRY_SIM_PROCESS\" " + scenario).c_str());
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

struct ProcessPath {
  ProcessPath() { setenv("FERRY_SIM_PROCESS", PROCESS_PATH, 1); } // Spares quoting it for the shell.
};

} // namespace

TEST_CASE_METHOD(ProcessPath, "a violation that nobody collects fails the process") {
  CHECK(exit_status("call-before-init") == FERRY_SIM_EXIT_VIOLATION);
  CHECK(exit_status("handler-before-init") == FERRY_SIM_EXIT_VIOLATION);
  CHECK(exit_status("call-in-child") == FERRY_SIM_EXIT_VIOLATION);
}

TEST_CASE_METHOD(ProcessPath,
                 "a process may end with work queued, and call from a handler registered after cuInit") {
  CHECK(exit_status("work-queued") == 0);
  CHECK(exit_status("handler-after-init") == 0);
}

TEST_CASE_METHOD(ProcessPath, "the environment describes a broken installation") {
  CHECK(exit_status("", "FERRY_SIM_DEVICES=0") == CUDA_ERROR_NO_DEVICE);
  CHECK(exit_status("", "FERRY_SIM_INIT_RESULT=101") == CUDA_ERROR_INVALID_DEVICE);
  CHECK(exit_status("", "FERRY_SIM_INIT_RESULT=34") == 1);
  CHECK(exit_status("", "FERRY_SIM_HIDE=cuInit") == 1);
  CHECK(exit_status("", "FERRY_SIM_DRIVER_VERSION=11030") == 1);
  CHECK(exit_status("", "FERRY_SIM_PEER=maybe") == FERRY_SIM_EXIT_VIOLATION);
  CHECK(exit_status("", "FERRY_SIM_DEVICE_BYTES=1G") == FERRY_SIM_EXIT_VIOLATION);
}
