#include <algorithm>

#include "cases.h"

namespace fuzz {
namespace {

// Layers under an uneven surface and a coverslip, with speckle and a noise floor of 1.
Argument volume(const Shape& shape, bool decibels) {
  Argument light(kStrided, one_of({FM_FLOAT32, FM_FLOAT32, FM_FLOAT64, FM_UINT16, FM_UINT8}),
                 shape);
  if (careless && one_in(8)) return light.randomised();
  std::exponential_distribution<double> speckle;
  const int64_t depth = shape[2];
  const bool with_gaps = one_in(2);
  for (int64_t a_scan = 0; a_scan < shape[0] * shape[1]; ++a_scan) {
    const int64_t surface = one_in(30) ? between(0, depth) : between(20, 26);
    const bool patchy = with_gaps && a_scan % 97 < 20, missing = patchy && one_in(15);
    double level = 2000;
    for (int64_t z = 0; z < depth; ++z) {
      if (z >= surface) level *= z % 53 == 0 ? 4 : (z % 67 == 0 ? 0.1 : 0.98);
      double value = (1 + (z >= surface || z == 8 ? level : 0)) * speckle(engine);
      if (decibels) value = 10 * std::log10(value);
      if (missing || (patchy && one_in(500))) value = mostly<double>(NAN);
      light.set(a_scan * depth + z, value);
    }
  }
  return light;
}

Case attenuation() {
  const bool large = one_in(50);  // enough for several threads
  const int64_t height = large ? 36 : between(1, 5), width = large ? 20 : between(1, 36);
  const int64_t depth = large ? 200 : between(1, 200), first = large ? 0 : between(0, height - 1);
  const int64_t rows = large ? height : between(1, height - first);
  const bool decibels = one_in(2);
  const fm_oct_scan given{
      {},
      decibels ? FM_DECIBELS : FM_LINEAR,
      {mostly(one_of<float>({20, 20, 60, 12})), mostly(one_of<float>({20, 20, 60, 12, 5})),
       mostly(between(20, 80) / 10.f)},
      mostly<double>(!one_in(6)),
      one_in(2) ? first : mostly(first),
      one_in(2) ? rows : mostly(rows)};
  const fm_oct_fit settings{nullptr, mostly(100.0), mostly(1.38f),
                            static_cast<int32_t>(between(0, 2))};
  Argument sensitivity(kDense, FM_FLOAT32, {depth});
  for (int64_t z = 0; z < depth; ++z)
    sensitivity.set(z, one_in(50) ? mostly(1.0) : 1 / (1 + 0.01 * z));
  int64_t floats = 0;
  fm_oct_workspace(between(1, rows), width, depth, &floats);

  enum Call { kSurface, kEnFace, kMu };
  const Call call = one_of({kSurface, kEnFace, kEnFace, kMu, kMu, kMu});
  if (call == kSurface || one_in(2)) sensitivity.shape = {};
  const auto result = [&](bool wanted) {
    const Shape shape = call == kEnFace ? Shape{2, rows, width} : Shape{rows, width, depth};
    return Argument(kOutput, FM_FLOAT32, wanted ? shape : Shape{});
  };
  const bool details = call == kMu && settings.method != FM_DEPTH_RESOLVED;
  const float depths_um[] = {20, mostly(200.f)}, thickness_um = mostly(40.f);
  return {{volume({height, width, depth}, decibels),
           sensitivity,
           {kScratch, FM_FLOAT32, {floats}},
           {kOutput, FM_INT64, {rows, width}},
           result(call != kSurface),
           result(call == kEnFace || (details && one_in(2))),
           result(details && one_in(2))},
          [=, scan = given, fit = settings](const Arrays& a, int threads) mutable {
            scan.intensity = *a[0];
            fit.sensitivity = a[1];
            if (call == kSurface) return fm_oct_surface(&scan, a[3], a[2], threads, nullptr);
            if (call == kEnFace) {
              return fm_oct_en_face(&scan, &fit, depths_um, 2, thickness_um, a[3], a[4], a[5], a[2],
                                    threads, nullptr);
            }
            const fm_status status =
                fm_oct_attenuation(&scan, &fit, a[3], a[4], a[5], a[6], a[2], threads, nullptr);
            if (status == FM_OK && !careless) {
              const auto* mu = static_cast<const float*>(a[4]->data);
              found += std::count_if(mu, mu + rows * width * depth, [](float v) { return v > 0; });
            }
            return status;
          }};
}

const Op kOp{"attenuation", 150, attenuation, Op::kHostAndCuda, 50000};

}  // namespace
}  // namespace fuzz
