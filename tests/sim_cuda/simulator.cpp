#include "simulator.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>

namespace sim {
namespace {

#define FERRY_SIM_NAME(name, since, until) "cu" #name,
constexpr std::array names{FERRY_SIM_FUNCTIONS(FERRY_SIM_NAME)};

Simulator &instance() {
  static auto *const simulator = new Simulator;
  return *simulator;
}

// The driver shuts down in an exit handler of its own, so only handlers registered after cuInit may call it.
void shut_down() {
  Access access;
  if (access.sim.phase != Simulator::Phase::running)
    return;
  access.sim.phase = Simulator::Phase::exited;
  access.sim.engine.stop(access.lock);
}

// The mutex is replaced rather than held across fork(), which could deadlock with the caller's own handlers.
void disown_in_child() {
  Simulator &sim = instance();
  new (&sim.mutex) std::mutex;
  sim.phase = Simulator::Phase::forked;
  sim.violations.clear();
}

[[noreturn]] void fail_process(const Simulator &sim) {
  std::fprintf(stderr,
               "simulated libcuda: failing the process for %zu violation(s), with FERRY_SIM_SEED=%ju\n",
               sim.violations.size(), static_cast<uintmax_t>(sim.settings.seed));
  std::fflush(stdout);
  std::_Exit(FERRY_SIM_EXIT_VIOLATION);
}

// Runs after the program's exit handlers and static destructors.
[[gnu::destructor]] void give_verdict() {
  const Access access;
  access.sim.verdict_given = true;
  if (!access.sim.violations.empty())
    fail_process(access.sim);
}

} // namespace

const char *name_of(Function function) { return names.at(static_cast<size_t>(function)); }

std::optional<Function> function_named(std::string_view name) {
  for (size_t index = 0; index < names.size(); ++index)
    if (name == names[index])
      return static_cast<Function>(index);
  return std::nullopt;
}

Access::Access() : sim(instance()), lock(sim.mutex) {}

void Simulator::start() {
  engine.start();
  phase = Phase::running;
  std::atexit(shut_down);
  pthread_atfork(nullptr, nullptr, disown_in_child);
}

void Simulator::report_violation(const std::string &what) {
  std::fprintf(stderr, "simulated libcuda: violation: %s\n", what.c_str());
  violations.push_back(what);
  if (verdict_given)
    fail_process(*this);
}

} // namespace sim
