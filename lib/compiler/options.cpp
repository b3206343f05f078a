#include "compiler/options.hpp"

#include "support/error.hpp"

#include <algorithm>

namespace ferry {
namespace {

enum class Meaning : uint8_t { define, undefine, folder, include };

/// GCC's, Clang's and NVRTC's. The value is joined on, or is the next option.
constexpr std::pair<std::string_view, Meaning> preprocessor_options[] = {
    {"-D", Meaning::define},
    {"--define-macro", Meaning::define},
    {"-U", Meaning::undefine},
    {"--undefine-macro", Meaning::undefine},
    {"-I", Meaning::folder},
    {"--include-path", Meaning::folder},
    {"-isystem", Meaning::folder},
    {"-iquote", Meaning::folder},
    {"-idirafter", Meaning::folder},
    {"-include", Meaning::include},
    {"--pre-include", Meaning::include}};

void add_option(SortedOptions &sorted, Meaning meaning, std::string_view value) {
  const size_t equals = value.find('=');
  const bool in_quotes = value.size() > 2 && value.starts_with('"') && value.ends_with('"');
  const std::string_view path = in_quotes ? value.substr(1, value.size() - 2) : value;
  if (meaning == Meaning::define)
    sorted.directives += concat("#define ", value.substr(0, equals), " ",
                                equals == value.npos ? "1" : value.substr(equals + 1), "\n");
  else if (meaning == Meaning::undefine)
    sorted.directives += concat("#undef ", value, "\n");
  else if (meaning == Meaning::folder)
    sorted.folders.emplace_back(path);
  else
    sorted.includes += concat("#include \"", path, "\"\n");
}

} // namespace

SortedOptions sort_options(const std::vector<std::string> &options, bool portable) {
  SortedOptions sorted;
  for (size_t at = 0; at < options.size(); ++at) {
    const std::string_view option = trimmed(options[at]);
    const auto *known = std::find_if(std::begin(preprocessor_options), std::end(preprocessor_options),
                                     [&](const auto &each) { return option.starts_with(each.first); });
    if (known == std::end(preprocessor_options) || !(portable || known->first == "-D")) {
      if (!option.empty())
        sorted.others.push_back(options[at]);
      continue;
    }
    std::string_view value = trimmed(option.substr(known->first.size()));
    if (value.empty() && at + 1 < options.size())
      value = trimmed(options[++at]);
    else if (known->first.size() > 2 && value.starts_with('='))
      value.remove_prefix(1);
    if (value.empty() || value.find_first_of("\r\n") != value.npos || value.ends_with('\\'))
      fail(FERRY_ERR_INVALID, "cannot use the option \"", options[at], "\": give ",
           known->second == Meaning::define ? "-DNAME or -DNAME=VALUE" : "it a value, on one line");
    add_option(sorted, known->second, value);
  }
  return sorted;
}

} // namespace ferry
