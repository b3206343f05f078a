// A growing set of half-open ranges.
#pragma once

#include <algorithm>
#include <map>

namespace ferry {

template <class Point>
class Coverage {
public:
  void add(Point begin, Point end) {
    auto first = runs_.lower_bound(begin);
    auto last = first;
    for (; last != runs_.end() && last->second <= end; ++last) {
      begin = std::min(begin, last->second);
      end = std::max(end, last->first);
    }
    runs_.erase(first, last);
    runs_.emplace(end, begin);
  }

  [[nodiscard]] bool overlaps(Point begin, Point end) const noexcept {
    const auto run = runs_.upper_bound(begin);
    return run != runs_.end() && run->second < end;
  }

  [[nodiscard]] bool contains(Point begin, Point end) const noexcept {
    const auto run = runs_.upper_bound(begin);
    return run != runs_.end() && run->second <= begin && end <= run->first;
  }

  /// Calls `visit(begin, end)` for each part of the range that is not in the set.
  void for_each_gap(Point at, Point end, auto visit) const {
    for (auto run = runs_.upper_bound(at); at < end; at = (run++)->first) {
      const Point stop = run == runs_.end() ? end : std::min(end, run->second);
      if (at < stop)
        visit(at, stop);
      if (run == runs_.end())
        return;
    }
  }

private:
  std::map<Point, Point> runs_; // From the end of each to its beginning.
};

} // namespace ferry
