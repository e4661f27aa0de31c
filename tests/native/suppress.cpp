// Suppression under the sanitizers: known areas, and an image in two parts against it whole.
#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "check.h"
#include "suppress/polygon.h"
#include "suppress/suppress.h"

using namespace fastmargin;

namespace {

constexpr int64_t kRays = 32;

std::vector<Fate> fates_of(std::vector<float>& origins, std::vector<float>& rays, float open_y) {
  const auto count = static_cast<int64_t>(origins.size() / 2);
  std::vector<Fate> fates(count);
  suppress({origins.data(), DType::kFloat32, kHost, 2, {count, 2}, {8, 4}},
           {rays.data(), DType::kFloat32, kHost, 2, {count, kRays}, {4 * kRays, 4}}, 0.3f, open_y,
           {fates.data(), DType::kUInt8, kHost, 1, {count}, {1}});
  return fates;
}

void check_shared_area(std::vector<polygon::Point> a, std::vector<polygon::Point> b, double area) {
  std::vector<polygon::Edge> first, second;
  polygon::edges_of(a, first);
  polygon::edges_of(b, second);
  polygon::Sweep sweep;
  CHECK(area == 0 || sweep.exceeds(first, second, area - 0.25));
  CHECK(!sweep.exceeds(first, second, area));
}

void check_early_fates_stand(float longest) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> unit;
  std::vector<float> origins, rays, upper_origins, upper_rays;
  for (int i = 0; i < 1500; ++i) {
    origins.insert(origins.end(), {100 * unit(random) - 20, 1000 * unit(random)});
    for (int k = 0; k < kRays; ++k) rays.push_back(longest * unit(random));
    if (origins.back() >= 700) continue;
    upper_origins.insert(upper_origins.end(), origins.end() - 2, origins.end());
    upper_rays.insert(upper_rays.end(), rays.end() - kRays, rays.end());
  }
  const auto whole = fates_of(origins, rays, INFINITY);
  const auto upper = fates_of(upper_origins, upper_rays, 699 - longest);
  CHECK(std::count(whole.begin(), whole.end(), Fate::kUndecided) == 0);
  CHECK(std::count(upper.begin(), upper.end(), Fate::kKept) > 0);
  for (size_t i = 0, j = 0; i < whole.size(); ++i) {
    if (origins[2 * i + 1] >= 700) continue;
    CHECK(upper[j] == Fate::kUndecided || upper[j] == whole[i]);
    ++j;
  }
}

}  // namespace

int main() {
  const std::vector<polygon::Point> square = {{0, 0}, {10, 0}, {10, 10}, {0, 10}};
  check_shared_area(square, square, 100);
  check_shared_area(square, {{5, 5}, {15, 5}, {15, 15}, {5, 15}}, 25);
  check_shared_area(square, {{10, 0}, {20, 0}, {20, 10}, {10, 10}}, 0);
  check_shared_area(square, {{5, -2}, {12, 5}, {5, 12}, {-2, 5}}, 82);
  check_shared_area(square, {{1, 1}, {5, 5}, {9, 9}}, 0);
  for (const float longest : {1.5f, 15.0f, 80.0f}) check_early_fates_stand(longest);
}
