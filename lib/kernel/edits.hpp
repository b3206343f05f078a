// Changes to the tokens of one text.
#pragma once

#include "kernel/outline.hpp"

#include <map>

namespace ferry {

class Edits {
public:
  void replace(const Token &token, std::string_view text) { edit(token).text = text; }
  void before(const Token &token, std::string_view text) { edit(token).text.insert(0, text); }
  void after(const Token &token, std::string_view text) { edit(token).text += text; }

  [[nodiscard]] std::string applied_to(std::string_view source) const {
    std::string result;
    const char *done = source.data();
    for (const auto &[start, change] : edits_) {
      result.append(done, start).append(change.text);
      done = start + change.length;
    }
    return result.append(done, source.data() + source.size());
  }

private:
  struct Edit {
    size_t length;
    std::string text;
  };
  Edit &edit(const Token &token) {
    return edits_.try_emplace(token.text.data(), Edit{token.text.size(), std::string(token.text)})
        .first->second;
  }

  std::map<const char *, Edit> edits_;
};

} // namespace ferry
