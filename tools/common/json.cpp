#include "common/json.hpp"

#include "common/text.hpp"

#include <cmath>
#include <sstream>

namespace cli {

Json::Json(const char *text) : text_(1, '"') {
  for (; *text; ++text) {
    const auto byte = static_cast<uint8_t>(*text);
    if (byte < 0x20) {
      text_.append("\\u00").append(hex({&byte, 1}));
      continue;
    }
    if (byte == '"' || byte == '\\')
      text_ += '\\';
    text_ += *text;
  }
  text_ += '"';
}

Json::Json(double number) {
  if (std::isfinite(number))
    text_ = (std::ostringstream() << number).str();
}

Json Json::object(const std::vector<std::pair<const char *, Json>> &members) {
  std::vector<std::string> elements;
  elements.reserve(members.size());
  for (const auto &[name, value] : members)
    elements.push_back(Json(name).text_ + ": " + value.text_);
  return enclose('{', elements, '}');
}

Json Json::enclose(char open, const std::vector<std::string> &elements, char close) {
  std::string body;
  for (const auto &element : elements)
    body.append(body.empty() ? "\n" : ",\n").append(element);
  std::string text(1, open);
  for (const char letter : body) // Strings hold no raw newline, so each one starts a line to indent.
    text.append(1, letter).append(letter == '\n' ? 2 : 0, ' ');
  Json json;
  json.text_ = text.append(body.empty() ? "" : "\n") + close;
  return json;
}

} // namespace cli
