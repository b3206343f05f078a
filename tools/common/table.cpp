#include "common/table.hpp"

#include <algorithm>

namespace cli {

std::ostream &operator<<(std::ostream &out, const Table &table) {
  std::vector<size_t> widths;
  for (const auto &row : table.rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const auto &row : table.rows_) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t padding = widths[column] - row[column].size();
      const size_t before = table.right_aligned_.contains(column) ? padding : 0;
      line.append(before, ' ').append(row[column]).append(padding - before + 2, ' ');
    }
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
  return out;
}

} // namespace cli
