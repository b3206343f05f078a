// Text in aligned columns.
#pragma once

#include <ostream>
#include <set>
#include <string>
#include <vector>

namespace cli {

class Table {
public:
  using Row = std::vector<std::string>;

  /// `right_aligned` holds the numbers of the columns to align that way, from 0.
  explicit Table(std::set<size_t> right_aligned = {}) : right_aligned_(std::move(right_aligned)) {}

  void add(Row row) { rows_.push_back(std::move(row)); }

  friend std::ostream &operator<<(std::ostream &out, const Table &table);

private:
  std::set<size_t> right_aligned_;
  std::vector<Row> rows_;
};

} // namespace cli
