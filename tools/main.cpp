// The gpuferry command: picks the subcommand, and turns failures into messages and exit statuses.
#include "commands.hpp"
#include "common/library.hpp"
#include "common/table.hpp"

#include <array>
#include <cstdlib>
#include <iostream>

namespace cli {
namespace {

constexpr int exit_usage = 2;
constexpr std::array commands{&info_command, &check_command, &bench_command};

void print_overview(std::ostream &out) {
  out << "usage: gpuferry COMMAND [ARGUMENT...]\n"
         "       gpuferry --version\n\n";
  Table table;
  for (const Command *command : commands)
    table.add({"", command->name, command->summary});
  out << table
      << "\n`gpuferry COMMAND --help` says more. FERRY_LOG=debug shows driver loading and route choices.\n"
         "The exit status is 0 for success, 1 for a failure and 2 for a mistake in the command line.\n";
}

const Command *find_command(const std::string &name) {
  for (const Command *command : commands)
    if (name == command->name)
      return command;
  return nullptr;
}

int run_without_command(Arguments &arguments) {
  if (arguments.take_help()) {
    print_overview(std::cout);
    return EXIT_SUCCESS;
  }
  const bool version = arguments.take_flag("--version");
  const auto words = arguments.take_words();
  if (!words.empty())
    throw UsageError("unknown command '" + words.front() + "'");
  if (!version) {
    print_overview(std::cerr);
    return exit_usage;
  }
  std::cout << "gpuferry " << library_version() << '\n';
  return EXIT_SUCCESS;
}

int run_command(const Command &command, Arguments &arguments) {
  if (!arguments.take_help())
    return command.run(arguments);
  std::cout << command.help;
  return EXIT_SUCCESS;
}

} // namespace
} // namespace cli

int main(int argc, char **argv) {
  using namespace cli;
  std::string program = "gpuferry";
  try {
    const Command *command = argc > 1 ? find_command(argv[1]) : nullptr;
    if (command)
      program.append(" ").append(command->name);
    Arguments arguments({argv + (command ? 2 : 1), argv + argc});
    const int status = command ? run_command(*command, arguments) : run_without_command(arguments);
    if (!std::cout.flush())
      throw std::runtime_error("cannot write to the standard output");
    return status;
  } catch (const UsageError &error) {
    std::cerr << program << ": " << error.what() << "\nTry `" << program << " --help`.\n";
    return exit_usage;
  } catch (const std::exception &error) {
    std::cerr << program << ": " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
