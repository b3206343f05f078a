#include "model/judge.hpp"

#include "support/handles.hpp"

#include <sstream>
#include <stdexcept>

namespace ferry::test::model {
namespace {

[[noreturn]] void fail(const auto &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw std::runtime_error(text.str());
}

} // namespace

void Judge::watch(const std::function<std::string()> &where, const std::function<void()> &body) {
  try {
    body();
  } catch (const std::runtime_error &error) {
    if (!failed_.exchange(true))
      mismatch_ = where() + ": " + error.what();
  }
}

void Judge::compare(ferry_status status, Failures expected) {
  if (expected == 0 ? status == FERRY_OK : (expected & failures_of(status)) != 0) {
    failures_seen_.fetch_add(expected != 0, std::memory_order_relaxed);
    return;
  }
  std::string names = expected == 0 ? ferry_status_name(FERRY_OK) : "";
  for (const ferry_status planted : planted_failures)
    if ((expected & failures_of(planted)) != 0)
      names.append(names.empty() ? "" : " or ").append(ferry_status_name(planted));
  fail("the status is ", ferry_status_name(status), ", but the model has ", names);
}

void Judge::compare_returned(ferry_status status, Failures expected) {
  if (expected == 0 && failures_of(status) == 0)
    must(status);
  compare(status, expected);
}

void Judge::compare(std::span<const uint8_t> bytes, std::span<const Cell> cells, size_t offset) {
  if (bytes.size() < cells.size())
    fail("the host cannot address bytes that the model says it can");
  size_t compared = 0;
  for (size_t at = 0; at < cells.size(); ++at) {
    if (cells[at].known && bytes[at] != cells[at].value)
      fail("byte ", offset + at, " is ", +bytes[at], ", but the model has ", +cells[at].value);
    compared += cells[at].known;
  }
  bytes_compared_.fetch_add(compared, std::memory_order_relaxed);
}

} // namespace ferry::test::model
