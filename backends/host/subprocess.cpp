#include "host/subprocess.hpp"

#include "os/files.hpp"
#include "support/scope_exit.hpp"

#include <csignal>
#include <cstdlib>
#include <spawn.h>
#include <sys/wait.h>

namespace ferry {
namespace {

bool runnable(const std::string &path) noexcept {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) && access(path.c_str(), X_OK) == 0;
}

} // namespace

std::string find_program(const std::string &name) {
  if (name.find('/') != name.npos)
    return runnable(name) ? name : "";
  const char *path = secure_getenv("PATH");
  for (std::string_view rest = path ? path : "/usr/local/bin:/usr/bin:/bin"; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
    if (std::string candidate = concat(folder, "/", name); !folder.empty() && runnable(candidate))
      return candidate;
  }
  return "";
}

std::optional<bool> run_program(const std::vector<std::string> &command, const std::string &log) {
  const auto check = [&](int error) {
    if (error != 0)
      fail_with_errno(error, "cannot start " + command[0]);
  };
  std::vector<char *> words;
  words.reserve(command.size() + 1);
  for (const std::string &word : command)
    words.push_back(const_cast<char *>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t files;
  check(posix_spawn_file_actions_init(&files));
  const ScopeExit free_files([&] { posix_spawn_file_actions_destroy(&files); });
  check(posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
  check(posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                         S_IRUSR | S_IWUSR));
  check(posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO));
#if __GLIBC_PREREQ(2, 34) // The application's descriptors would count against the program's own limit.
  check(posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1));
#endif

  // Library threads block most signals, and a compiler cannot wait for its parts with SIGCHLD ignored.
  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes));
  const ScopeExit free_attributes([&] { posix_spawnattr_destroy(&attributes); });
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  check(posix_spawn(&child, words[0], &files, &attributes, words.data(), environ));
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      return std::nullopt;
  if (WIFSIGNALED(status))
    fail(FERRY_ERR_DRIVER, command[0], " was ended by signal ", WTERMSIG(status),
         WTERMSIG(status) == SIGKILL ? ", as when the system runs out of memory" : "");
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

} // namespace ferry
