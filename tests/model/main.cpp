// ferry_model: runs random programs on the library, and compares each with a sequential model.
#include "model/generator.hpp"
#include "model/runner.hpp"
#include "model/shrinker.hpp"
#include "model/watchdog.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <unistd.h>

using namespace ferry::test;
using namespace ferry::test::model;

namespace {

constexpr const char *usage = R"(usage: ferry_model [OPTION...]

Runs random programs over every device, and compares each with a sequential model. It runs one program,
or with limits goes on until it has reached all of them.

  --seed N         the first program's seed; each next one adds 1 (1)
  --operations N   at least that many library operations
  --seconds N      at least that long
  --repeat N       run each program that many times, to catch a rare race again (1)
  --patience N     call a program hung after that many seconds (50)
  --keep-memory    no trims, and no early releases of contexts
  --print          print the first program, and run nothing

The exit status is 0 if all is well, 3 for a mismatch, 4 for a crash or a hang, and 2 if it could not start.
)";

enum ExitStatus { passed = 0, could_not_start = 2, mismatched = 3, died = 4 };

struct Options {
  uint64_t seed = 1;
  uint64_t operations = 0;
  uint64_t seconds = 0;
  uint64_t repeat = 1;
  uint64_t patience = 50; // Less than a Gate's, which would abort and make a hang look like a crash.
  bool keep_memory = false;
  bool print = false;
  bool help = false;
};

Options parse(const std::vector<std::string> &words) {
  Options options;
  const std::map<std::string, uint64_t *> numbers{{"--seed", &options.seed},
                                                  {"--operations", &options.operations},
                                                  {"--seconds", &options.seconds},
                                                  {"--repeat", &options.repeat},
                                                  {"--patience", &options.patience}};
  const std::map<std::string, bool *> switches{
      {"--keep-memory", &options.keep_memory}, {"--print", &options.print}, {"--help", &options.help}};
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string &name = words[index];
    if (switches.contains(name)) {
      *switches.at(name) = true;
      continue;
    }
    if (!numbers.contains(name))
      throw std::invalid_argument("unknown argument '" + name + "'; see --help");
    const std::string_view value = ++index < words.size() ? std::string_view(words[index]) : "";
    const auto [end, error] = std::from_chars(value.begin(), value.end(), *numbers.at(name));
    if (error != std::errc() || end != value.end())
      throw std::invalid_argument(name + " needs a whole number");
  }
  if (options.repeat == 0 || options.patience == 0 || options.patience > 1000000)
    throw std::invalid_argument("--repeat must be at least 1, and --patience from 1 to 1000000");
  return options;
}

std::string shell_quoted(std::string_view text) {
  std::string result = "'";
  for (const char letter : text)
    result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return result + "'";
}

/// With the settings that choose the devices and the routes, since the program depends on them.
std::string replay_command(const Options &options, uint64_t seed) {
  std::string command = "env";
  for (char **entry = environ; *entry; ++entry)
    for (const char *prefix : {"FERRY_", "POCL_", "OCL_", "HSA_", "CUDA_VISIBLE", "LD_LIBRARY_PATH=", "ASAN_",
                               "LSAN_", "TSAN_", "UBSAN_"})
      if (std::string_view(*entry).starts_with(prefix))
        command += " " + shell_quoted(*entry);
  return command + " " + shell_quoted(std::filesystem::read_symlink("/proc/self/exe").string()) + " --seed " +
         std::to_string(seed) + (options.keep_memory ? " --keep-memory" : "");
}

Recipe find_devices(const Options &options, const Heartbeat &heartbeat) {
  for (const std::string &name : required_devices())
    if (std::find(devices().begin(), devices().end(), name) == devices().end())
      throw std::runtime_error(name + " is in FERRY_TEST_DEVICES, but is missing; see `gpuferry info`");
  heartbeat(options.seed);
  return {devices(), kernel_devices(), options.keep_memory, std::getenv("FERRY_STAGING_BYTES") != nullptr};
}

void report(Failing failing, const Options &options, uint64_t seed, const Heartbeat &heartbeat) {
  // First, since a shorter program may crash.
  const size_t length = failing.plan.program.steps.size();
  std::cout << "MISMATCH with seed " << seed << ", " << failing.mismatch << "\nTo replay it:\n  "
            << replay_command(options, seed) << " --repeat 100" << std::endl;
  const Failing shrunk = shrink(std::move(failing), [&](const Plan &candidate) {
    heartbeat(seed);
    return run(candidate).mismatch;
  });
  if (const size_t left = shrunk.plan.program.steps.size(); left < length)
    std::cout << "Shrunk from " << length << " steps to " << left << ":\n";
  else
    std::cout << "No shorter program fails repeatably. All " << length << " steps:\n";
  std::cout << shrunk.plan << "Mismatch: " << shrunk.mismatch << std::endl;
}

ExitStatus run_programs(const Options &options, const Heartbeat &heartbeat) {
  const Recipe recipe = find_devices(options, heartbeat);
  if (options.print) {
    std::cout << plan(generate(options.seed, recipe));
    return passed;
  }
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  Outcome total;
  uint64_t seed = options.seed;
  do {
    heartbeat(seed);
    Plan next = plan(generate(seed, recipe));
    for (uint64_t round = 0; round < options.repeat; ++round) {
      heartbeat(seed);
      const Outcome outcome = run(next);
      total.operations += outcome.operations;
      total.launches += outcome.launches;
      total.bytes_compared += outcome.bytes_compared;
      total.failures_seen += outcome.failures_seen;
      if (!outcome.mismatch.empty()) {
        std::cout << "After " << total.operations << " operations:\n";
        report({std::move(next), outcome.mismatch}, options, seed, heartbeat);
        std::_Exit(mismatched); // A simulated driver that saw the same fault would change exit()'s status.
      }
    }
    ++seed;
  } while (total.operations < options.operations || seconds() < static_cast<double>(options.seconds));

  std::cout << total.operations << " library operations, " << total.launches
            << " of them launches, matched the model, with seeds " << options.seed << " to " << seed - 1
            << ", in " << seconds() << " s\n"
            << total.bytes_compared << " bytes and " << total.failures_seen
            << " reports of failure compared, on";
  for (const std::string &device : recipe.devices)
    std::cout << ' ' << device;
  std::cout << std::endl;
  return passed;
}

int reporting_errors(const std::function<int()> &body) {
  try {
    return body();
  } catch (const std::exception &error) {
    std::cerr << "ferry_model: " << error.what() << '\n';
    return could_not_start;
  }
}

int supervise(const Options &options) {
  if (options.help) {
    std::cout << usage;
    return passed;
  }
  const Ending ending = watch(
      [&](const Heartbeat &heartbeat) {
        return reporting_errors([&] { return run_programs(options, heartbeat); });
      },
      std::chrono::seconds(options.patience));
  const int status = ending.exit_status.value_or(died);
  if (status == passed || status == mismatched || (status == could_not_start && !ending.seed))
    return status;
  std::cout << "FAILED: the process " << ending.description;
  if (ending.seed)
    std::cout << " at seed " << *ending.seed << "\nTo replay it (or with --print, to see the program):\n  "
              << replay_command(options, *ending.seed) << " --repeat 100\n";
  else
    std::cout << " before its first program\n";
  return died;
}

} // namespace

int main(int argc, char **argv) {
  return reporting_errors([&] { return supervise(parse({argv + 1, argv + argc})); });
}
