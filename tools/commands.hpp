// The subcommands. Each returns the exit status, or throws.
#pragma once

#include "common/arguments.hpp"

namespace cli {

struct Command {
  const char *name;
  const char *summary;
  const char *help;
  int (*run)(Arguments &arguments);
};

extern const Command info_command;
extern const Command check_command;
extern const Command bench_command;

} // namespace cli
