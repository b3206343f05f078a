#include "compiler/compiler_macros.hpp"

#include "compiler/load.hpp"
#include "compiler/prelude.hpp"
#include "dialect/constant.hpp"

#include <algorithm>

namespace ferry {
namespace {

/// Each costs a compilation.
constexpr unsigned most_questions = 64;

} // namespace

bool CompilerMacros::may_define(std::string_view name) const {
  const auto starts_name = [&](std::string_view start) { return name.starts_with(start); };
  const auto hides_macro = [](std::string_view option) {
    return option.starts_with('@') || option.find("-D") != option.npos;
  };
  constexpr std::string_view reserved[] = {"_", "cl_", "cles_", "CL_", "FP_FAST_", "CUDA_", "CUDART_"};
  return std::any_of(std::begin(reserved), std::end(reserved), starts_name) ||
         std::any_of(options_.begin(), options_.end(), hides_macro);
}

// No vendor's interface runs the preprocessor alone, but all tell the sizes of a kernel's parameters. So each
// condition chooses the size of one, in a kernel that is never launched.
std::vector<bool> CompilerMacros::evaluate(std::string_view name,
                                           const std::vector<std::string> &conditions) const {
  driver::Source source{prelude(toolchain_), "ferry_question", options_, true};
  std::string list;
  for (size_t index = 0; index < conditions.size(); ++index) {
    source.text += concat("#if ", conditions[index], "\n#define ferry_type_", index,
                          " short\n#else\n#define ferry_type_", index, " char\n#endif\n");
    join(list, ", ", concat("ferry_type_", index, " ferry_", index));
  }
  source.text += concat("FERRY_KERNEL void ferry_question(", list, ") {}\n");
  source.text += toolchain_.epilogue(source.entry, conditions.size(), {});
  const auto function = compile_and_load(session_, toolchain_, source, name, cacheable_);
  std::vector<bool> answers;
  for (const driver::Parameter &parameter : function->signature.value_or(std::vector<driver::Parameter>()))
    if (parameter.size != 0)
      answers.push_back(parameter.size == sizeof(short));
  if (answers.size() != conditions.size())
    fail(FERRY_ERR_UNSUPPORTED, "the compiler of ", session_.info().name,
         " does not tell whether it defines ", name, "; give the option -D", name, " or -U", name);
  return answers;
}

std::optional<std::string> CompilerMacros::operator()(const dialect::Token &name) {
  if (!may_define(name.text))
    return std::nullopt;
  if (++asked_ > most_questions)
    refuse(name, "the source tests more than ", most_questions,
           " macros that the compiler may define; settle some with -D or -U");
  const std::string defined = concat("defined ", name.text);
  std::vector<std::string> conditions{defined};
  for (int bit = 0; bit < 64; ++bit)
    conditions.push_back(concat("(", name.text, " + 0) >> ", bit, " & 1"));
  std::vector<bool> answers;
  if (const Failure failure = attempt([&] { answers = evaluate(name.text, conditions); })) {
    if (failure.status() != FERRY_ERR_COMPILE)
      failure.raise();
    // It is no integer. This text is an error in a condition, and elsewhere leaves the name to the compiler.
    return evaluate(name.text, {defined})[0] ? std::optional(concat("(0, ", name.text, ")")) : std::nullopt;
  }
  dialect::Constant value{FERRY_I64};
  for (size_t bit = 0; bit < 64; ++bit)
    value.bits |= answers[bit + 1] ? uint64_t{1} << bit : 0;
  return answers[0] ? std::optional((value.bits <= INT32_MAX ? value.as(FERRY_I32) : value).spelled())
                    : std::nullopt;
}

} // namespace ferry
