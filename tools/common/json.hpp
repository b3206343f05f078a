// Writes JSON. A value is its finished text, so that a document is built from the inside out.
#pragma once

#include <concepts>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace cli {

class Json {
public:
  Json() = default; ///< null
  Json(const char *text);
  Json(const std::string &text) : Json(text.c_str()) {}
  Json(double number);
  Json(bool truth) : text_(truth ? "true" : "false") {}
  template <std::integral Integer>
  Json(Integer number) : text_(std::to_string(number)) {}
  template <class T>
  Json(const std::optional<T> &value) : Json(value ? Json(*value) : Json()) {}

  static Json object(const std::vector<std::pair<const char *, Json>> &members);

  /// An array of `describe(item)` for each of `items`.
  static Json array(const auto &items, auto describe) {
    std::vector<std::string> elements;
    elements.reserve(items.size());
    for (const auto &item : items)
      elements.push_back(Json(describe(item)).text_);
    return enclose('[', elements, ']');
  }

  friend std::ostream &operator<<(std::ostream &out, const Json &json) { return out << json.text_; }

private:
  static Json enclose(char open, const std::vector<std::string> &elements, char close);

  std::string text_ = "null";
};

/// The text, or null if it is empty.
inline Json text_or_null(const std::string &text) { return text.empty() ? Json() : Json(text); }

} // namespace cli
