// Each step branches on the one before, so there is no form for vectors or for a GPU.
#include "suppress/suppress.h"

#include <unordered_map>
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

// Squares about as wide as a ray is long. Only those in use exist, so neither time nor memory
// depends on how far apart the polygons lie.
class Cells {
 public:
  struct Cell {
    std::vector<int32_t> kept;  // those whose boxes touch it
    bool has_undecided = false;
  };

  explicit Cells(double mean_ray) {
    while ((1 << shift_) < mean_ray) ++shift_;
  }

  template <class Visit>
  void each_under(const Box& box, Visit visit) {
    for (int64_t row = box.top >> shift_; row <= box.bottom >> shift_; ++row)
      for (int64_t column = box.left >> shift_; column <= box.right >> shift_; ++column)
        visit(cells_[row * kPitch + column]);
  }

 private:
  static constexpr auto kPitch = static_cast<int64_t>(kMaxOrigin) + 1;  // more than a row's cells
  int shift_ = 4;
  std::unordered_map<int64_t, Cell> cells_;
};

// Of the first ray of each polygon, which is near enough for sizing cells.
double mean_ray(const float* rays, int64_t count, int64_t ray_count) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += rays[i * ray_count];
  return total / count;
}

void check_polygons(const float* origins, const float* rays, int64_t count, int64_t ray_count) {
  bool in_range = true;
  for (int64_t i = 0; i < count * ray_count; ++i)
    in_range &= (rays[i] >= 0) & (rays[i] <= kMaxRayLength);
  require(in_range, "rays must be from 0 to ", kMaxRayLength, " long");
  require(std::all_of(origins, origins + 2 * count,
                      [](float at) { return std::abs(at) <= kMaxOrigin; }),
          "origins must be within ", static_cast<int>(kMaxOrigin), " of 0");
}

void decide(const float* origins, const float* rays, int64_t count, int64_t ray_count,
            float overlap, float open_from_y, Fate* fates) {
  float dx[kMaxRays], dy[kMaxRays];
  const auto step = static_cast<float>(2 * std::acos(-1.0) / ray_count);
  for (int k = 0; k < ray_count; ++k) dx[k] = std::cos(step * k), dy[k] = std::sin(step * k);

  check_polygons(origins, rays, count, ray_count);
  Cells cells(mean_ray(rays, count, ray_count));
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
  require_apart({fates}, {origins, rays});
  if (count == 0) return;
  decide(static_cast<const float*>(origins.data), static_cast<const float*>(rays.data), count,
         ray_count, overlap, open_from_y, static_cast<Fate*>(fates.data));
}

}  // namespace fastmargin
