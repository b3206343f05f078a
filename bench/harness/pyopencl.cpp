#include "harness/pyopencl.hpp"

#include <spawn.h>
#include <sstream>
#include <sys/socket.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

namespace cli::bench {
namespace {

struct RemotePlayer final : Player {
  explicit RemotePlayer(PyopenclWorker &started) : worker(started) {}

  Contender contender(const Job &job) override {
    worker.ask("job " + std::to_string(job.size) + ' ' + std::to_string(job.count) + ' ' + job.name());
    Contender made;
    made.wipe = [this] { worker.ask("wipe"); };
    made.check = [this] { worker.ask("check"); };
    made.time_itself = [this] {
      Timing timing;
      std::istringstream(worker.ask("run")) >> timing.submitted >> timing.finished;
      return timing;
    };
    return made;
  }

  PyopenclWorker &worker;
};

} // namespace

PyopenclWorker::PyopenclWorker(std::string python, std::string script) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  const std::array<char *, 3> words{python.data(), script.data(), nullptr};
  const int error = posix_spawnp(&process_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0 || !(answers_ = fdopen(ends[0], "r"))) {
    close(ends[0]);
    throw std::system_error(error != 0 ? error : ENOMEM, std::generic_category(), "cannot start " + python);
  }
}

PyopenclWorker::~PyopenclWorker() {
  std::fclose(answers_); // It ends with its input.
  waitpid(process_, nullptr, 0);
}

std::unique_ptr<Player> PyopenclWorker::player(size_t bytes, bool two_contexts) {
  ask("rig " + std::to_string(bytes) + (two_contexts ? " 2" : " 1"));
  return std::make_unique<RemotePlayer>(*this);
}

std::string PyopenclWorker::ask(const std::string &line) {
  const std::string sent = line + '\n';
  std::array<char, 256> answer{};
  if (send(fileno(answers_), sent.data(), sent.size(), MSG_NOSIGNAL) < 0 ||
      !std::fgets(answer.data(), answer.size(), answers_) ||
      !std::string_view(answer.data()).starts_with("ok"))
    throw std::runtime_error("PyOpenCL failed at '" + line + "'");
  return answer.data() + 2;
}

} // namespace cli::bench
