#include "kernel/source.hpp"

#include "compile/prelude.hpp"
#include "kernel/edits.hpp"
#include "kernel/spelling.hpp"
#include "support/error.hpp"

#include <algorithm>

namespace ferry {
namespace {

using Kind = driver::Parameter::Kind;

std::string normalised(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail(FERRY_ERR_INVALID, "the source is UTF-16; save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF"))
    text.remove_prefix(3);
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  if (const size_t nul = text.find('\0'); nul != text.npos)
    fail(FERRY_ERR_INVALID, "the source has a NUL at byte ", nul,
         "; if it is compiled code, its kind is FERRY_SOURCE_BINARY");
  std::string plain;
  plain.reserve(text.size() + 1);
  for (size_t at = 0; at < text.size(); ++at)
    if (!text.substr(at).starts_with("\r\n"))
      plain += text[at] == '\r' ? '\n' : text[at];
  return plain + '\n';
}

/// Compilers differ in how a -D option may be written and quoted, so those become lines of text.
std::string take_defines(std::vector<std::string> &options) {
  std::string lines;
  std::vector<std::string> others;
  for (size_t at = 0; at < options.size(); ++at) {
    if (!options[at].starts_with("-D")) {
      if (!trimmed(options[at]).empty())
        others.push_back(options[at]);
      continue;
    }
    const bool apart = options[at] == "-D" && at + 1 < options.size();
    const std::string_view macro = trimmed(apart ? options[++at] : std::string_view(options[at]).substr(2));
    if (macro.empty() || macro.find_first_of("\r\n") != macro.npos)
      fail(FERRY_ERR_INVALID, "cannot use the option \"", options[at], "\": give -DNAME or -DNAME=VALUE");
    const size_t equals = macro.find('=');
    lines += concat("#define ", macro.substr(0, equals), " ",
                    equals == macro.npos ? "1" : macro.substr(equals + 1), "\n");
  }
  options = std::move(others);
  return lines;
}

bool reads_files(Tokens tokens, const std::vector<std::string> &options) {
  const auto includes = [](const Token &token) {
    return token.directive != 0 && (token.text.starts_with("include") || token == "import" ||
                                    token == "embed" || token.text.starts_with("__has_include"));
  };
  const auto names_file = [](std::string_view option) {
    return option.starts_with('@') || option.find("-include") != option.npos ||
           option.starts_with("-imacros") || !option.starts_with('-');
  };
  return std::any_of(tokens.begin(), tokens.end(), includes) ||
         std::any_of(options.begin(), options.end(), names_file);
}

Kind kind_of(const Declaration &parameter) {
  if (parameter.has("*") || parameter.has("["))
    return Kind::memory;
  static constexpr std::string_view numbers[] = {"int8_t",   "int16_t",  "int32_t",  "int64_t",  "uint8_t",
                                                 "uint16_t", "uint32_t", "uint64_t", "size_t",   "float",
                                                 "double",   "int",      "long",     "unsigned", "struct"};
  const auto has = [&](std::string_view type) { return parameter.has(type); };
  return std::any_of(std::begin(numbers), std::end(numbers), has) ? Kind::value : Kind::unknown;
}

/// OpenCL C 1.2 has no global variables, so the error word is passed down to each routine that needs
/// it. Returns whether `entry`, which is null if it could not be found, takes it.
bool pass_error_word(const Outline &outline, const Routine *entry, Edits &edits) {
  const Tokens tokens = outline.tokens();
  if (std::find(tokens.begin(), tokens.end(), "ferry_fail") == tokens.end())
    return false;
  const Outline::Names users = outline.users_of("ferry_fail");
  const bool entry_takes_it = !entry || users.contains(entry->name->text);
  Outline::Names helpers;
  std::set<const Token *> declared;
  for (const Routine &routine : outline.routines()) {
    if (routine.is_kernel && !routine.name)
      fail(FERRY_ERR_COMPILE, "in a source that uses ferry_fail, FERRY_KERNEL must stand with its kernel's ",
           "parameters, and not in a macro of its own");
    const bool is_entry = entry && routine.name && routine.name->text == entry->name->text;
    if (routine.is_kernel ? is_entry && !entry_takes_it
                          : !routine.name || !users.contains(routine.name->text))
      continue;
    const bool alone = routine.parameters().empty();
    edits.after(routine.list[0], concat("FERRY_GLOBAL int32_t *ferry_error_word", alone ? "" : ", "));
    if (alone && routine.list[1] == "void")
      edits.replace(routine.list[1], "");
    declared.insert(routine.name);
    if (!routine.is_kernel)
      helpers.insert(routine.name->text);
  }
  for (size_t at = 1; at + 2 < tokens.size(); ++at)
    if (helpers.contains(tokens[at].text) && tokens[at + 1] == "(" && !declared.contains(&tokens[at]))
      edits.after(tokens[at + 1], tokens[at + 2] == ")" ? "ferry_error_word" : "ferry_error_word, ");
  return entry_takes_it;
}

/// Returns the parameters that get an offset.
std::vector<size_t> pass_offsets(const Outline &outline, const Routine &entry,
                                 const std::vector<Declaration> &parameters, Edits &edits) {
  std::vector<size_t> pointers;
  std::string added;
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Declaration &parameter = parameters[index];
    if (kind_of(parameter) != Kind::memory || !parameter.has("FERRY_GLOBAL"))
      continue;
    const std::string base = concat("ferry_base_", parameter.name->text);
    edits.replace(*parameter.name, base);
    edits.after(entry.body[0], concat(parameter.renamed(parameter.name->text),
                                      " = (FERRY_GLOBAL void *)((FERRY_GLOBAL char *)", base,
                                      " + ferry_offset_", index, ");"));
    pointers.push_back(index);
    added += concat(", uint64_t ferry_offset_", index);
  }
  for (const Routine &routine : outline.routines()) // Its prototypes too.
    if (routine.name && routine.name->text == entry.name->text)
      edits.before(routine.list.back(), added);
  return pointers;
}

} // namespace

PreparedSource prepare_source(driver::Source given, driver::Language language, bool with_offsets) {
  PreparedSource result;
  std::string text = concat("#line 1 \"options\"\n", take_defines(given.options), "#line 1 \"kernel\"\n",
                            normalised(given.text));
  if (given.portable)
    text = respelled(text);
  const Outline outline(text);
  result.self_contained = !reads_files(outline.tokens(), given.options);
  result.name = given.entry;
  result.source = std::move(given);
  if (!result.source.portable) {
    result.source.text = text;
    return result;
  }

  Edits edits;
  const Routine *entry = outline.kernel(result.source.entry);
  result.extras.error_word = pass_error_word(outline, entry, edits);
  const auto parameters = entry ? entry->parameters() : std::vector<Declaration>();
  if (entry && std::all_of(parameters.begin(), parameters.end(), [](auto &each) { return each.name; })) {
    std::transform(parameters.begin(), parameters.end(), std::back_inserter(result.kinds), kind_of);
    if (with_offsets)
      result.extras.offsets = pass_offsets(outline, *entry, parameters, edits);
  }
  result.source.text = concat("#line 1 \"prelude\"", prelude(language), renaming(outline, result.name),
                              edits.applied_to(text));
  result.source.entry += own_suffix;
  return result;
}

} // namespace ferry
