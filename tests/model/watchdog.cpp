#include "model/watchdog.hpp"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

namespace ferry::test::model {
namespace {

/// Makes a system call, again if a signal interrupts it.
auto retried(const char *name, const auto &system_call) {
  for (;;) {
    if (const auto result = system_call(); result >= 0)
      return result;
    if (errno != EINTR)
      throw std::system_error(errno, std::generic_category(), name);
  }
}

} // namespace

Ending watch(const std::function<int(const Heartbeat &)> &body, std::chrono::seconds limit) {
  int ends[2];
  retried("pipe2", [&] { return pipe2(ends, O_CLOEXEC); });
  const pid_t child = retried("fork", fork);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(ends[0]);
    std::exit(
        body([&](uint64_t seed) { retried("write", [&] { return write(ends[1], &seed, sizeof seed); }); }));
  }
  close(ends[1]);

  Ending ending;
  pollfd heartbeats{ends[0], POLLIN, 0};
  const auto limit_ms = static_cast<int>(std::chrono::milliseconds(limit).count());
  bool hung = false;
  for (uint64_t seed = 0;; ending.seed = seed) {
    hung = retried("poll", [&] { return poll(&heartbeats, 1, limit_ms); }) == 0;
    if (hung || retried("read", [&] { return read(ends[0], &seed, sizeof seed); }) == 0)
      break;
  }
  close(ends[0]);
  if (hung)
    kill(child, SIGKILL);

  int status = 0;
  retried("waitpid", [&] { return waitpid(child, &status, 0); });
  if (hung) {
    ending.description = "hung for " + std::to_string(limit.count()) + " s";
  } else if (WIFSIGNALED(status)) {
    ending.description = std::string("crashed (") + strsignal(WTERMSIG(status)) + ")";
  } else {
    ending.exit_status = WEXITSTATUS(status);
    ending.description = "exited with status " + std::to_string(WEXITSTATUS(status));
  }
  return ending;
}

} // namespace ferry::test::model
