#include "judge.hpp"

#include "support/scratch_file.hpp"

#include <algorithm>
#include <cstdio>
#include <unistd.h>
#include <utility>

namespace ferry::test {

void complain(const std::string &problem) {
  std::fprintf(stderr, "%s\n", problem.c_str());
  _exit(1);
}

std::string with_message(ferry_status status) {
  return std::string(ferry_status_name(status)) + " (" + ferry_last_error() + ")";
}

void Judge::arm() {
  armed_ = true;
  fault_.arm(nth_);
}

bool Judge::disarm() const {
  const bool happened = struck();
  fault_.arm(0);
  return happened;
}

bool Judge::accepted(const std::string &call, ferry_status status) {
  if (clean(call, status))
    return true;
  if (status != FERRY_ERR_DEVICE_LOST && std::exchange(refused_, true))
    complain("one failure has refused a second call: " + with_message(status));
  return false;
}

bool Judge::clean(const std::string &call, ferry_status status) {
  if (armed_ && fault_.after_call)
    fault_.after_call();
  if (status == FERRY_OK)
    return true;
  const std::string message = ferry_last_error();
  if (!struck())
    complain("nothing has failed, but " + call + " returned " + with_message(status));
  if (std::find(fault_.statuses.begin(), fault_.statuses.end(), status) == fault_.statuses.end())
    complain("the status does not fit the failure: " + with_message(status));
  const std::string cause = status == FERRY_ERR_DEVICE_LOST ? "lost" : fault_.mention;
  if (!message.starts_with(call + ": ") || message.find(cause) == std::string::npos)
    complain("the message should have \"" + call + "\" and \"" + cause + "\": " + with_message(status));
  if (status == FERRY_ERR_IO && message.find(ScratchFile::name) == std::string::npos)
    complain("the message should have the file's path: " + with_message(status));
  last_failure_ = status;
  ++failures_;
  return false;
}

bool Judge::kernel_failed(const std::string &call, ferry_status status) {
  if (clean(call, status == FERRY_ERR_KERNEL ? FERRY_OK : status) && status == FERRY_OK)
    complain(call + " returned FERRY_OK after a kernel that calls ferry_fail");
  return status == FERRY_ERR_KERNEL;
}

} // namespace ferry::test
