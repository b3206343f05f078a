// Sweeps the scenario with a family of faults: each fault strikes its first occasion in one run, its second
// in the next, and so on until a run ends with the failure still to come.
//
// Each fault has a process of its own, so that a crash is reported like any other problem, and what a
// failed free leaves behind stays out of other sweeps.
#include "kernels.hpp"
#include "scenario.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <sstream>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace ferry::test {
namespace {

constexpr const char *usage =
    "usage: ferry_faults [--chapter TEXT] FAMILY HOME PEER FOREIGN ROUTES [FAULT]\n"
    "       ferry_faults FAMILY HOME [FAULT]\n"
    "The second form sweeps only the making of kernels, with and without their code in the cache.\n"
    "  TEXT    sweep only the chapters whose name starts with this, such as indexed\n"
    "  FAMILY  heap, io, or a vendor's, such as cuda.sticky\n"
    "  HOME and PEER are devices of one driver, and FOREIGN is of another\n"
    "  ROUTES  those that the scenario must take on them, such as device,dma\n"
    "  FAULT   sweep only the faults whose name starts with this, such as cuMemAlloc\n";

/// Runs mostly wait for devices, so a few processes at once take no longer than one.
constexpr size_t most_children = 6;
constexpr uint64_t unstrided_occasions = 8;
/// The exit status of a test that cannot run here.
constexpr int skipped = 77;

/// What a child tells its parent, in memory that they share.
struct Progress {
  const char *chapter;
  uint64_t nth;
  uint64_t injected;
  /// Of those, how many some call returned. The library absorbed the others.
  uint64_t reported;
};

pid_t spawn(const std::function<void()> &body) {
  const pid_t child = fork();
  if (child < 0)
    complain(std::string("fork: ") + std::strerror(errno));
  if (child > 0)
    return child;
  try {
    body();
  } catch (const std::exception &error) {
    complain(std::string("a call that had to work did not: ") + error.what());
  }
  _exit(0);
}

/// Empty if the child ended well.
std::string ending(int status) {
  if (WIFSIGNALED(status))
    return WTERMSIG(status) == SIGALRM ? "it hung" : strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "see above";
}

/// Also compiles the kernels, so that the sweeps find them in the cache.
bool has_compiler(const std::string &device) {
  const auto compile = [&] {
    if (std::count(kernel_devices().begin(), kernel_devices().end(), device) == 0) {
      std::fflush(stdout); // It has said why.
      _exit(skipped);
    }
    for (const ferry_kernel_source *source : {&plain_kernel, &fallible_kernel, &opencl_kernel})
      if (source != &opencl_kernel || driver_of(device) == "opencl")
        must(ferry_kernel_make(make_ctx(device), source, Kernel().out()));
  };
  int status = 0;
  waitpid(spawn(compile), &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == skipped)
    return false;
  if (const std::string problem = ending(status); !problem.empty())
    complain("compiling the kernels: " + problem);
  return true;
}

class Sweep {
public:
  Sweep(const Fault &fault, const std::vector<Chapter> &chapters, const Cast &cast, Progress &progress)
      : fault_(fault), chapters_(chapters), cast_(cast), progress_(progress) {}

  void run_all() {
    for (const Chapter &chapter : chapters_) {
      for (uint64_t nth = 1;;
           nth += nth < unstrided_occasions ? 1 : std::max(fault_.stride, chapter.stride)) {
        const uint64_t injected = progress_.injected;
        if (chapter.first_use || fault_.lingers)
          run_in_new_process(chapter, nth);
        else
          run_and_watch_heap(chapter, nth);
        if (progress_.injected == injected)
          break;
      }
    }
    if (fault_.certain && progress_.injected == 0 && chapters_.size() > 1)
      complain("the scenario never meets this fault");
  }

  /// With no failure, the scenario must succeed and take these routes.
  void rehearse(const std::string &required_routes) {
    std::set<std::string> routes;
    for (const Chapter &chapter : chapters_)
      run(chapter, 0, false, &routes);
    std::istringstream list(required_routes);
    for (std::string route; std::getline(list, route, ',');)
      if (!routes.contains(route))
        complain("the scenario does not take the route \"" + route + '"');
    if (library_blocks() <= 0)
      complain("the library's heap blocks are not being counted");
  }

private:
  void run(const Chapter &chapter, uint64_t nth, bool counts, std::set<std::string> *routes = nullptr) {
    progress_.chapter = chapter.name;
    progress_.nth = nth;
    alarm(2 * patience.count());
    if (loaded_)
      relaunch_vendors();
    if (!chapter.first_use && !std::exchange(loaded_, true))
      make_ctx(cast_.home);
    Run run(fault_, nth, routes);
    try {
      chapter.play(run, cast_);
    } catch (const CannotGoOn &) {
      // What it has made so far is still checked.
    }
    if (run.finish() && counts) {
      if (fault_.certain && !fault_.statuses.empty() && run.judge.failures() == 0)
        complain("no call reported the failure");
      ++progress_.injected;
      progress_.reported += run.judge.failures() != 0 ? 1 : 0;
    }
  }

  void run_in_new_process(const Chapter &chapter, uint64_t nth) {
    int status = 0;
    waitpid(spawn([&] { run(chapter, nth, true); }), &status, 0);
    if (const std::string problem = ending(status); !problem.empty())
      complain("in a new process: " + problem);
  }

  // The library keeps some blocks for reuse, so their number may rise for a while. With a leak it rises
  // for as long as the run is repeated.
  void run_and_watch_heap(const Chapter &chapter, uint64_t nth) {
    constexpr int rises_of_a_leak = 48; // New addresses can add a few to each shard of the address index.
    const int64_t before = library_blocks();
    run(chapter, nth, true);
    int64_t highest = library_blocks();
    if (highest <= before)
      return;
    for (int rises = 1, flat_runs = 0; flat_runs < 2;) {
      run(chapter, nth, false);
      const int64_t now = library_blocks();
      flat_runs = now > highest ? 0 : flat_runs + 1;
      if (now > highest && ++rises == rises_of_a_leak) {
        // Unless a library thread, which has the last word on them, has not had a turn for that long.
        if (eventually([&] { return library_blocks() < before + rises; }))
          return;
        complain("the library's heap blocks keep growing: by " + std::to_string(now - before) + " so far");
      }
      highest = std::max(highest, now);
    }
  }

  const Fault &fault_;
  const std::vector<Chapter> &chapters_;
  const Cast &cast_;
  Progress &progress_;
  bool loaded_ = false;
};

int sweep_family(const std::vector<Fault> &faults, const std::vector<Chapter> &chapters, const Cast &cast,
                 const std::string &routes) {
  // The last place is the rehearsal's.
  const size_t jobs = faults.size() + 1;
  void *shared =
      mmap(nullptr, jobs * sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    complain(std::string("mmap: ") + std::strerror(errno));
  const std::span progress(static_cast<Progress *>(shared), jobs);

  std::map<pid_t, size_t> children;
  size_t problems = 0;
  for (size_t next = 0; next < jobs || !children.empty();) {
    if (next < jobs && children.size() < most_children) {
      Sweep sweep(faults[next % faults.size()], chapters, cast, progress[next]);
      children[spawn([&] { next < faults.size() ? sweep.run_all() : sweep.rehearse(routes); })] = next;
      ++next;
      continue;
    }
    int status = 0;
    const size_t job = children.extract(wait(&status)).mapped();
    if (const std::string problem = ending(status); !problem.empty()) {
      ++problems;
      std::fprintf(stderr, "FAILED: %s, occasion %zu, in \"%s\": %s\n\n",
                   job < faults.size() ? faults[job].name.c_str() : "no failure", progress[job].nth,
                   progress[job].chapter, problem.c_str());
    }
  }

  Progress total{};
  std::printf("%9s %9s\n", "injected", "reported");
  for (size_t job = 0; job < faults.size(); ++job) {
    std::printf("%9zu %9zu  %s\n", progress[job].injected, progress[job].reported, faults[job].name.c_str());
    total.injected += progress[job].injected;
    total.reported += progress[job].reported;
  }
  std::printf("%9zu %9zu  in all, with %zu problems\n", total.injected, total.reported, problems);
  if (total.reported == 0)
    std::puts("FAILED: no failure reached a caller, so the sweep has shown nothing");
  return problems == 0 && total.reported != 0 ? 0 : 1;
}

} // namespace
} // namespace ferry::test

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape)
  using namespace ferry::test;
  const bool chooses = argc > 2 && std::string_view(argv[1]) == "--chapter";
  const std::string_view chosen = chooses ? argv[2] : "";
  const std::vector<std::string> arguments(argv + (chooses ? 3 : 1), argv + argc);
  const bool whole = arguments.size() >= 5;
  const size_t required = whole ? 5 : 2;
  std::vector<Fault> faults;
  if (arguments.size() == required || arguments.size() == required + 1)
    faults = arguments[0] == "heap" ? std::vector{heap_fault()}
             : arguments[0] == "io" ? io_faults()
                                    : vendor_faults(arguments[0]);
  if (arguments.size() > required)
    std::erase_if(faults, [&](const Fault &fault) { return !fault.name.starts_with(arguments.back()); });
  if (faults.empty()) {
    std::fputs(usage, stderr);
    return 2;
  }
  const std::string &home = arguments[1];
  if (!whole)
    return has_compiler(home) ? sweep_family(faults, cache_chapters(), {home, home, home}, "") : skipped;

  const Cast cast{home, arguments[2], arguments[3]};
  std::vector<Chapter> all = chapters();
  if (chosen != "fills" && has_compiler(home)) { // Those are also swept where there is meant to be none.
    for (const Chapter &chapter : kernel_chapters(cast))
      all.push_back(chapter);
    if (!executes_kernels(home)) // Most of those fills would be the built-in kernel's.
      std::erase_if(
          all, [](const Chapter &chapter) { return std::string_view(chapter.name).starts_with("fills"); });
  }
  if (executes_kernels(home)) {
    const std::vector<Chapter> more = built_in_chapters(cast);
    Progress progress{};
    // That puts the built-in kernels in the cache. The sweep's own rehearsal reports any problem.
    waitpid(spawn([&] { Sweep(faults[0], more, cast, progress).rehearse(""); }), nullptr, 0);
    all.insert(all.end(), more.begin(), more.end());
  }
  for (const Chapter &chapter : file_chapters(cast, chosen))
    all.push_back(chapter);
  std::erase_if(all,
                [&](const Chapter &chapter) { return !std::string_view(chapter.name).starts_with(chosen); });
  return sweep_family(faults, all, cast, arguments[4]);
}
