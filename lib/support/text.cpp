#include "support/text.hpp"

namespace ferry {

std::string TextPart::joined(std::initializer_list<TextPart> parts) {
  std::string text;
  for (const TextPart &part : parts) {
    text += part.text_;
    if (part.is_number_)
      text += std::to_string(part.magnitude_);
  }
  return text;
}

} // namespace ferry
