#include "opencl/options.hpp"

namespace ferry::opencl {

BuildOptions::Folder::Folder(std::string name)
    : path(std::move(name)), file(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!file && errno != ENOENT && errno != ENOTDIR)
    fail_system("cannot use the folder \"", path, "\" of the option -I");
  if (!file)
    fail(FERRY_ERR_INVALID, "the option -I names \"", path,
         "\", which is no folder; give each option as a string of its own");
}

BuildOptions::BuildOptions(const std::vector<std::string> &options) {
  for (size_t at = 0; at < options.size(); ++at) {
    if (!options[at].starts_with("-I")) {
      join(text_, " ", options[at]);
      continue;
    }
    const bool apart = options[at] == "-I" && at + 1 < options.size();
    std::string path(trimmed(apart ? options[++at] : std::string_view(options[at]).substr(2)));
    if (path.starts_with('"') && path.find('"', 1) == path.size() - 1)
      path = path.substr(1, path.size() - 2);
    const bool is_plain = path.find_first_of(" \t\n\"'\\") == path.npos;
    const bool has_more_options = path.find(" -") != path.npos && access(path.c_str(), F_OK) != 0;
    join(text_, " ", concat("-I", is_plain || has_more_options ? path : folders_.emplace_back(path).alias()));
  }
}

std::string BuildOptions::in_users_paths(std::string log) const {
  for (const Folder &folder : folders_) {
    const std::string alias = folder.alias();
    for (size_t at = 0; (at = log.find(alias + "/", at)) != log.npos; at += folder.path.size())
      log.replace(at, alias.size(), folder.path);
  }
  return log;
}

} // namespace ferry::opencl
