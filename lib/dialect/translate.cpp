#include "dialect/translate.hpp"

#include "dialect/parser.hpp"

#include <cctype>

namespace ferry::dialect {

Translation translate(const Input &input, std::string_view entry, driver::Language language,
                      bool with_offsets) try {
  Texts texts;
  const Preprocessed source = preprocess(input, texts);
  // On the host, any other name could be a function of the process.
  const std::string_view foreign_prefix = language == driver::Language::c ? "__builtin_" : "";
  Translation result = Parser(source, source.knows_compiler ? std::optional(foreign_prefix) : std::nullopt)
                           .parse()
                           .link(entry, language, with_offsets);
  if (language == driver::Language::opencl)
    result.text.insert(0, source.pragmas.extensions());
  return result;
} catch (const SourceError &error) {
  // In the form of the device's own compiler, whose messages the user gets as well.
  const std::string place = language == driver::Language::cuda ? concat("(", error.line, ")")
                                                               : concat(":", error.line, ":", error.column);
  driver::fail_to_compile("gpuferry", concat(error.file, place, ": error: ", error.message));
}

std::string in_users_names(std::string message) {
  const auto in_word = [&](size_t at) {
    return std::isalnum(static_cast<unsigned char>(message[at])) != 0 || message[at] == '_';
  };
  for (size_t at = 1; (at = message.find(own_suffix, at)) != message.npos;) {
    if (in_word(at - 1) && !in_word(at + own_suffix.size()))
      message.erase(at, own_suffix.size());
    else
      ++at;
  }
  return message;
}

} // namespace ferry::dialect
