#include "harness/openmp.hpp"

#include "common/library.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cli::bench {
namespace {

constexpr const char *source_text = R"(
#include <omp.h>
#include <stdint.h>

void add1(uint32_t *dst, const uint32_t *src, uint64_t count) {
#pragma omp parallel for
  for (uint64_t i = 0; i < count; ++i)
    dst[i] = src[i] + 1;
}

void start_threads(void) {
#pragma omp parallel
  {
#pragma omp barrier
  }
}

void stop_threads(void) { omp_pause_resource_all(omp_pause_soft); }
)";

[[noreturn]] void give_up(const std::string &why) {
  throw NoCompiler("the baseline needs a C compiler with OpenMP 5: " + why);
}

class TemporaryFolder {
public:
  TemporaryFolder() {
    const char *chosen = std::getenv("TMPDIR");
    const std::string parent = chosen && *chosen ? chosen : "/tmp";
    path_ = parent + "/gpuferry-bench-XXXXXX";
    if (!mkdtemp(path_.data()))
      give_up("cannot make a folder in " + parent + ": " + std::strerror(errno));
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;

  std::string file(const char *name) const { return path_ + '/' + name; }

private:
  std::string path_;
};

/// The library's own choice, so that both sides are built by one compiler.
std::vector<std::string> compilers() {
  if (const char *chosen = std::getenv("FERRY_CC"); chosen && *chosen)
    return {chosen};
  return {"cc", "gcc", "clang"};
}

/// The first line that speaks of an error, or else the last.
std::string gist_of(const std::string &log) {
  std::ifstream lines(log);
  std::string gist = "it printed nothing";
  for (std::string line; gist.find("error") == std::string::npos && std::getline(lines, line);)
    gist = line;
  return gist;
}

void run_compiler(std::vector<std::string> options, const std::string &log) {
  std::vector<char *> arguments(options.size() + 2);
  for (size_t i = 0; i < options.size(); ++i)
    arguments[i + 1] = options[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int error = ENOENT;
  std::vector<std::string> names = compilers();
  for (auto name = names.begin(); error == ENOENT && name != names.end(); ++name) {
    arguments[0] = name->data();
    error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    give_up("cannot start " + names[0] + ": " + std::strerror(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0)
    give_up(std::string(arguments[0]) + " failed: " + gist_of(log));
}

template <class Function>
void find(void *library, const char *name, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, name));
  if (!function)
    give_up(std::string("what it made has no ") + name);
}

} // namespace

OpenMp compile_openmp() {
  const TemporaryFolder folder;
  const std::string source = folder.file("add1.c"), binary = folder.file("add1.so");
  if (!(std::ofstream(source) << source_text << std::flush))
    give_up("cannot write " + source);
  run_compiler({"-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-o", binary, source},
               folder.file("log"));

  void *library = dlopen(binary.c_str(), RTLD_NOW | RTLD_LOCAL); // Never closed: OpenMP may keep threads.
  if (!library)
    give_up(dlerror());
  OpenMp openmp{};
  find(library, "add1", openmp.add1);
  find(library, "start_threads", openmp.start_threads);
  find(library, "stop_threads", openmp.stop_threads);
  return openmp;
}

} // namespace cli::bench
