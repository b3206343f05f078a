// ferry_compare: runs one suite for bench/run, which gives it its devices and reads what it prints.
#include "common/arguments.hpp"
#include "common/text.hpp"
#include "harness/suites.hpp"

#include <iostream>

namespace cli::bench {
namespace {

constexpr const char *usage = R"(usage: ferry_compare SUITE DEVICE [--largest SIZE] [--quick] [--only ENTRANT]
                     [--python PROGRAM --worker SCRIPT]
       ferry_compare counted cuda:0 --case CASE [--only ENTRANT]
       ferry_compare --peers
SUITE is sizes, between, offsets, calls, threads or vendors.
CASE is walking, random, pinned-write, two-streams, launch or strided.)";

void run(Arguments &arguments) {
  if (arguments.take_flag("--peers")) {
    for (const std::string &name : built_peers())
      std::cout << name << '\n';
    return;
  }
  const auto largest = parse_size(arguments.take_value("--largest").value_or("1G"));
  const auto only = arguments.take_value("--only"), counted_case = arguments.take_value("--case");
  const auto python = arguments.take_value("--python"), script = arguments.take_value("--worker");
  const bool quick = arguments.take_flag("--quick");
  const auto words = arguments.take_words();
  if (words.size() != 2 || !suites.contains(words[0]) || largest.value_or(0) == 0)
    throw UsageError(usage);
  const auto worker = python && script ? std::make_unique<PyopenclWorker>(*python, *script) : nullptr;
  suites.at(words[0])({named_devices({words[1]})[0], *largest, quick,
                       only.value_or(counted_case ? "gpuferry" : ""), worker.get(),
                       counted_case.value_or("")});
}

} // namespace
} // namespace cli::bench

int main(int argc, char **argv) {
  try {
    cli::Arguments arguments({argv + 1, argv + argc});
    cli::bench::run(arguments);
    return 0;
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
