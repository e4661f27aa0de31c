// Each step branches on the one before, so there is no form for vectors or for a GPU.
#include "suppress/suppress.h"

#include <utility>

#include "common/error.h"
#include "suppress/polygon.h"

namespace fastmargin {
namespace {

using polygon::Edge;
using polygon::Point;

struct Box {
  int32_t left = INT32_MAX, top = INT32_MAX, right = INT32_MIN, bottom = INT32_MIN;

  void take_in(Point point) {
    left = std::min(left, point.x), right = std::max(right, point.x);
    top = std::min(top, point.y), bottom = std::max(bottom, point.y);
  }

  double shared_with(const Box& other) const {
    const int32_t width = std::min(right, other.right) - std::max(left, other.left);
    const int32_t height = std::min(bottom, other.bottom) - std::max(top, other.top);
    return width > 0 && height > 0 ? static_cast<double>(width) * height : 0;
  }
};

struct Kept {
  Box box;
  double area;
  std::vector<Edge> edges;
  int64_t seen_by;  // the last candidate to have met it
};

// Squares that cover the origins. A box past them falls in the outermost.
class Cells {
 public:
  struct Cell {
    std::vector<int32_t> kept;  // those whose boxes touch it
    bool has_undecided = false;
  };

  Cells(const Box& origins, int64_t count) : origins_(origins) {
    while (columns() * (int64_t{(origins.bottom - origins.top) >> shift_} + 1) > count) ++shift_;
    cells_.resize(columns() * (row_of(origins.bottom) + 1));
  }

  template <class Visit>
  void each_under(const Box& box, Visit visit) {
    for (int64_t row = row_of(box.top), last = row_of(box.bottom); row <= last; ++row)
      for (int64_t column = column_of(box.left); column <= column_of(box.right); ++column)
        visit(cells_[row * columns() + column]);
  }

 private:
  int64_t columns() const { return column_of(origins_.right) + 1; }
  int64_t column_of(int32_t x) const {
    return (std::clamp(x, origins_.left, origins_.right) - origins_.left) >> shift_;
  }
  int64_t row_of(int32_t y) const {
    return (std::clamp(y, origins_.top, origins_.bottom) - origins_.top) >> shift_;
  }

  Box origins_;
  int shift_ = 4;
  std::vector<Cell> cells_;
};

Box checked_bounds(const float* origins, const float* rays, int64_t count, int64_t ray_count) {
  Box box;
  bool in_range = true;
  for (int64_t i = 0; i < count * ray_count; ++i)
    in_range &= (rays[i] >= 0) & (rays[i] <= kMaxRayLength);
  require(in_range, "rays must be from 0 to ", kMaxRayLength, " long");
  for (const float* at = origins; at != origins + 2 * count; at += 2) {
    require(std::abs(at[0]) <= kMaxOrigin && std::abs(at[1]) <= kMaxOrigin,
            "origins must be within ", static_cast<int>(kMaxOrigin), " of 0");
    box.take_in({static_cast<int32_t>(at[0]), static_cast<int32_t>(at[1])});
  }
  return box;
}

void decide(const float* origins, const float* rays, int64_t count, int64_t ray_count,
            float overlap, float open_from_y, Fate* fates) {
  float dx[kMaxRays], dy[kMaxRays];
  const auto step = static_cast<float>(2 * std::acos(-1.0) / ray_count);
  for (int k = 0; k < ray_count; ++k) dx[k] = std::cos(step * k), dy[k] = std::sin(step * k);

  Cells cells(checked_bounds(origins, rays, count, ray_count), count);
  std::vector<Kept> kept;
  std::vector<Point> ring(ray_count);
  std::vector<Edge> edges;
  std::vector<std::pair<double, int32_t>> rivals;  // the share that their boxes allow, and which
  polygon::Sweep sweep;

  for (int64_t i = 0; i < count; ++i, origins += 2, rays += ray_count) {
    Box box;
    for (int k = 0; k < ray_count; ++k) {
      ring[k] = {static_cast<int32_t>(origins[0] + rays[k] * dx[k]),
                 static_cast<int32_t>(origins[1] + rays[k] * dy[k])};
      box.take_in(ring[k]);
    }
    const double area = polygon::area(ring);
    if (area == 0) {
      fates[i] = Fate::kKept;
      continue;
    }

    bool is_undecided = box.bottom >= open_from_y;
    rivals.clear();
    cells.each_under(box, [&](const Cells::Cell& cell) {
      is_undecided |= cell.has_undecided;
      for (const int32_t index : cell.kept) {
        Kept& other = kept[index];
        if (std::exchange(other.seen_by, i) == i) continue;
        const double most = box.shared_with(other.box) / std::min(area, other.area);
        if (most > overlap) rivals.emplace_back(most, index);
      }
    });
    std::sort(rivals.rbegin(), rivals.rend());
    polygon::edges_of(ring, edges);
    const auto loses_to = [&](const std::pair<double, int32_t>& rival) {
      const Kept& other = kept[rival.second];
      return sweep.exceeds(other.edges, edges, overlap * std::min(area, other.area));
    };

    if (std::any_of(rivals.begin(), rivals.end(), loses_to)) {
      fates[i] = Fate::kSuppressed;
    } else if (is_undecided) {
      fates[i] = Fate::kUndecided;
      cells.each_under(box, [](Cells::Cell& cell) { cell.has_undecided = true; });
    } else {
      fates[i] = Fate::kKept;
      const auto index = static_cast<int32_t>(kept.size());
      cells.each_under(box, [index](Cells::Cell& cell) { cell.kept.push_back(index); });
      kept.push_back({box, area, edges, i});
    }
  }
}

}  // namespace

void suppress(const Array& origins, const Array& rays, float overlap, float open_from_y,
              const Array& fates) {
  require(rays.ndim == 2 && rays.shape[0] <= INT32_MAX && rays.shape[1] >= 3 &&
              rays.shape[1] <= kMaxRays,
          "rays must be count x 3 to ", kMaxRays, ", not ", shape_text(rays));
  require(overlap >= 0 && overlap <= 1, "overlap must be from 0 to 1, not ", overlap);
  require(!std::isnan(open_from_y), "open_from_y must be a number");
  const int64_t count = rays.shape[0], ray_count = rays.shape[1];
  require_dense("rays", rays, {count, ray_count}, DType::kFloat32, kHost);
  require_dense("origins", origins, {count, 2}, DType::kFloat32, kHost);
  require_dense("fates", fates, {count}, DType::kUInt8, kHost);
  if (count == 0) return;
  decide(static_cast<const float*>(origins.data), static_cast<const float*>(rays.data), count,
         ray_count, overlap, open_from_y, static_cast<Fate*>(fates.data));
}

}  // namespace fastmargin
