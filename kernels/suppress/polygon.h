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

// Not level. The sweep runs towards lower y, so `from.y` > `to.y`.
struct Edge {
  Point from, to;
  double slope;  // dx / dy
  int winding;   // 1 or -1

  int32_t x_at(int32_t y) const { return from.x + rounded(slope * (y - from.y)); }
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
  for (size_t i = first, before = end - 1; i < end && end - first >= 3; before = i++) {
    const Point a = ring[before], b = ring[i];
    if (a.y == b.y) continue;
    const double slope = static_cast<double>(b.x - a.x) / (b.y - a.y);
    edges.push_back(a.y > b.y ? Edge{a, b, slope, 1} : Edge{b, a, slope, -1});
  }
  std::sort(edges.begin(), edges.end(),
            [](const Edge& a, const Edge& b) { return a.from.y > b.from.y; });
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
      for (int owner = 0; owner < 2; ++owner)
        while (next[owner] != end[owner] && next[owner]->from.y == y) begin(*next[owner]++, owner);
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

  // An edge takes the place of the one that it continues.
  void begin(const Edge& edge, int owner) {
    for (Active& each : active_) {
      if (each.owner == owner && each.edge->winding == edge.winding &&
          each.edge->to.y == edge.from.y && each.x == edge.from.x) {
        advance(each, edge.from);
        each.edge = &edge;
        return;
      }
    }
    const auto place = std::find_if(active_.begin(), active_.end(), [&](const Active& each) {
      if (each.x != edge.from.x) return each.x > edge.from.x;
      return each.edge->to.y != edge.from.y && each.edge->slope < edge.slope;
    });
    active_.insert(place, {&edge, owner, edge.from.x, 0, edge.from});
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
    const auto exact_x = [y](const Edge& e) { return e.from.x + e.slope * (y - e.from.y); };
    const double rise = (exact_x(right) - exact_x(left)) / (left.slope - right.slope);
    if (rise >= 0.5) return {steep.x_at(y), y};
    if (y + rise < stop - 0.5) return {steep.x_at(stop), stop};
    return {rounded(exact_x(steep) + steep.slope * rise), rounded(y + rise)};
  }

  std::vector<Active> active_;
  int64_t twice_ = 0;
};

}  // namespace fastmargin::polygon
