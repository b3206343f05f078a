// A file in the Trace Event format, which is whole JSON after every flush.
#pragma once

#include "os/files.hpp"

#include <chrono>

namespace ferry {

/// The members of a JSON object.
class Fields {
public:
  Fields &text(std::string_view key, std::string_view value);
  Fields &number(std::string_view key, uint64_t value) { return raw(key, std::to_string(value)); }
  /// In microseconds, the format's unit.
  Fields &time(std::string_view key, std::chrono::nanoseconds value);
  Fields &object(std::string_view key, const Fields &value) { return raw(key, value.json()); }
  [[nodiscard]] std::string json() const { return concat("{", members_, "}"); }

private:
  Fields &raw(std::string_view key, std::string_view json);

  std::string members_;
};

/// The caller provides the lock.
class TraceFile {
public:
  /// If another process is writing to "out.json", this one gets "out.PID.json".
  explicit TraceFile(const std::string &path);

  /// Adds an event of that phase, on a track of this process.
  void add(const char *phase, uint64_t track, Fields event);
  /// If it fails, the file keeps what it had, and gets nothing more.
  void flush() noexcept;

private:
  const File file_;
  const uint64_t process_;
  std::string unwritten_;
  off_t written_ = 0; // Up to the closing bracket.
  bool broken_ = false;
};

} // namespace ferry
