// Other programs, started without a shell.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ferry {

/// As a shell would find it: by its path, or in $PATH. Empty if there is none that can be run.
std::string find_program(const std::string &name);

/// Runs `command`, whose first word is a path, with its output going to the file `log`. Returns whether
/// it succeeded, or nothing if the application ignores SIGCHLD or has collected the child itself.
std::optional<bool> run_program(const std::vector<std::string> &command, const std::string &log);

} // namespace ferry
