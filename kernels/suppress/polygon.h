// Polygons with whole coordinates, and the area that two share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace fastmargin::polygon {

struct Point {
  int32_t x, y;
};

// Halves go away from zero.
inline int32_t rounded(double value) {
  return static_cast<int32_t>(value + std::copysign(0.5, value));
}

// How the outline comes to an edge's first point. Within a row, edges begin in this order.
enum class Start { kLeftwards, kRightwards, kDirectly, kAfresh, kAfreshRightwards };

// Not level. The sweep runs towards lower y, so `from.y` > `to.y`.
struct Edge {
  Point from, to;
  double slope;  // dx / dy
  int winding;   // 1 or -1
  Start start;

  int32_t x_at(int32_t y) const { return from.x + rounded(slope * (y - from.y)); }
};

inline constexpr auto is_sooner = [](const Edge& a, const Edge& b) {
  return a.from.y != b.from.y ? a.from.y > b.from.y : a.start < b.start;
};

inline int64_t cross(Point a, Point b, Point c) {
  return int64_t{b.x - a.x} * (c.y - a.y) - int64_t{b.y - a.y} * (c.x - a.x);
}

inline double area(const std::vector<Point>& ring) {
  int64_t twice = 0;
  for (size_t i = 2; i < ring.size(); ++i) twice += cross(ring[0], ring[i - 1], ring[i]);
  return std::abs(static_cast<double>(twice)) / 2;
}

// The ring's edges, in the order that the sweep meets them. Drops its repeated and collinear
// points.
inline void edges_of(std::vector<Point>& ring, std::vector<Edge>& edges) {
  size_t first = 0, end = 0;
  for (const Point point : ring) {
    while (end >= 2 && cross(ring[end - 2], ring[end - 1], point) == 0) --end;
    ring[end++] = point;
  }
  while (end - first >= 3) {
    if (cross(ring[end - 2], ring[end - 1], ring[first]) == 0) {
      --end;
    } else if (cross(ring[end - 1], ring[first], ring[first + 1]) == 0) {
      ++first;
    } else {
      break;
    }
  }
  edges.clear();
  const auto count = static_cast<int>(end - first);
  const auto at = [&](int i) {
    return ring[first + (i < 0 ? i + count : i < count ? i : i - count)];
  };
  for (int i = 0; i < count && count >= 3; ++i) {
    if (at(i).y == at(i + 1).y) continue;
    const int way = at(i).y > at(i + 1).y ? 1 : -1, k = way > 0 ? i : i + 1;
    const Point from = at(k), to = at(k + way), before = at(k - way);
    Start start = before.y > from.y ? Start::kDirectly : Start::kAfresh;
    if (before.y == from.y && at(k - 2 * way).y > from.y) {
      start = before.x > from.x ? Start::kLeftwards : Start::kRightwards;
    } else if (before.y == from.y && before.x < from.x) {
      start = Start::kAfreshRightwards;
    }
    edges.push_back({from, to, static_cast<double>(to.x - from.x) / (to.y - from.y), way, start});
  }
  std::sort(edges.begin(), edges.end(), is_sooner);
}

// Integrates x dy round the region where both polygons' winding numbers are not zero. It stops at
// each vertex's row, and holds the edges that span the next strip in their order from left to
// right.
class Sweep {
 public:
  // Whether that region's area is over `limit`.
  bool exceeds(const std::vector<Edge>& a, const std::vector<Edge>& b, double limit) {
    const Edge* next[2] = {a.data(), b.data()};
    const Edge* const end[2] = {a.data() + a.size(), b.data() + b.size()};
    if (a.empty() || b.empty()) return false;
    const int32_t last = std::max(lowest(a), lowest(b));
    active_.clear();
    twice_ = 0;
    for (int32_t y = std::max(a[0].from.y, b[0].from.y);;) {
      while (next[0] != end[0] || next[1] != end[1]) {
        const int owner = next[0] == end[0] || (next[1] != end[1] && is_sooner(*next[1], *next[0]));
        if (next[owner]->from.y != y) break;
        begin(*next[owner]++, owner);
      }
      int32_t stop = INT32_MIN;
      size_t left = 0;
      for (Active& each : active_) {
        if (each.edge->to.y == y) {
          advance(each, each.edge->to);
        } else {
          stop = std::max(stop, each.edge->to.y);
          active_[left++] = each;
        }
      }
      active_.resize(left);
      set_sides([y](const Active& each) { return Point{each.x, y}; });
      if (y <= last) return twice_ > 2 * limit;
      // The rest can only add, but for rounding, which moves each side by under a pixel a row.
      if (twice_ > 2 * limit && twice_so_far(y) > 2 * limit + 4 * (y - last)) return true;
      for (int owner = 0; owner < 2; ++owner)
        if (next[owner] != end[owner]) stop = std::max(stop, next[owner]->from.y);
      cross_strip(y, stop);
      y = stop;
    }
  }

 private:
  struct Active {
    const Edge* edge;
    int owner;
    int32_t x;    // on the sweep's row
    int side;     // 1 where it is the region's right boundary, -1 its left, or 0
    Point since;  // where `side` began to hold
  };

  static int32_t lowest(const std::vector<Edge>& edges) {
    int32_t y = INT32_MAX;
    for (const Edge& edge : edges) y = std::min(y, edge.to.y);
    return y;
  }

  static int64_t twice_up_to(const Active& each, Point point) {
    return int64_t{each.side} * (each.since.x + point.x) * (each.since.y - point.y);
  }

  int64_t twice_so_far(int32_t y) const {
    int64_t twice = twice_;
    for (const Active& each : active_) twice += twice_up_to(each, {each.x, y});
    return twice;
  }

  void advance(Active& each, Point point) {
    twice_ += twice_up_to(each, point);
    each.since = point;
  }

  // An edge takes the place of the one that it continues, or else is inserted.
  void begin(const Edge& edge, int owner) {
    const bool continues = edge.start == Start::kDirectly;
    const auto place = std::find_if(active_.begin(), active_.end(), [&](const Active& each) {
      if (!continues) return goes_before(edge, each);
      return each.owner == owner && each.edge->winding == edge.winding &&
             each.edge->to.y == edge.from.y && each.x == edge.from.x;
    });
    if (continues) {
      advance(*place, edge.from);
      place->edge = &edge;
    } else {
      active_.insert(place, {&edge, owner, edge.from.x, 0, edge.from});
    }
  }

  // A tie decides where two edges are taken to cross, so it is broken as in the stardist package.
  static bool goes_before(const Edge& edge, const Active& each) {
    const Edge& other = *each.edge;
    if (each.x != edge.from.x) return each.x > edge.from.x;
    if (edge.start != Start::kAfresh)
      return (other.slope < edge.slope) != (edge.start == Start::kLeftwards);
    const int32_t row = std::max(edge.to.y, other.to.y);
    return other.to.y != edge.from.y && edge.x_at(row) < other.x_at(row);
  }

  template <class Where>
  void set_sides(Where where) {
    int winding[2] = {0, 0}, was_inside = 0;
    for (Active& each : active_) {
      winding[each.owner] += each.edge->winding;
      const int inside = winding[0] != 0 && winding[1] != 0, side = was_inside - inside;
      if (side != each.side) {
        advance(each, where(each));
        each.side = side;
      }
      was_inside = inside;
    }
  }

  void cross_strip(int32_t y, int32_t stop) {
    for (Active& each : active_) each.x = each.edge->x_at(stop);
    for (size_t i = 1; i < active_.size(); ++i) {
      for (size_t j = i; j > 0 && active_[j - 1].x > active_[j].x; --j) {
        const Point point = crossing(*active_[j - 1].edge, *active_[j].edge, y, stop);
        std::swap(active_[j - 1], active_[j]);
        set_sides([point](const Active&) { return point; });
      }
    }
  }

  // Within the strip, although rounding may swap two edges whose lines cross outside it.
  static Point crossing(const Edge& left, const Edge& right, int32_t y, int32_t stop) {
    if (left.slope == right.slope) return {left.x_at(y), y};
    const Edge& steep = std::abs(left.slope) < std::abs(right.slope) ? left : right;
    const Edge& other = &steep == &left ? right : left;
    const auto x_at_0 = [](const Edge& edge) { return edge.from.x - edge.from.y * edge.slope; };
    const double row =
        steep.slope == 0 ? steep.from.x / other.slope + (other.from.y - other.from.x / other.slope)
                         : (x_at_0(right) - x_at_0(left)) / (left.slope - right.slope);
    if (row >= y + 0.5) return {steep.x_at(y), y};
    if (row < stop - 0.5) {
      const bool one_ends = std::max(left.to.y, right.to.y) == stop;
      return {(one_ends ? steep : left).x_at(stop), stop};
    }
    return {rounded(steep.slope * row + x_at_0(steep)), rounded(row)};
  }

  std::vector<Active> active_;
  int64_t twice_ = 0;
};

}  // namespace fastmargin::polygon
