// The C interface of the OCT kernel.
#include "attenuation/attenuation.h"

#include "calls.h"

using namespace fastmargin;

namespace {

static_assert(FM_NO_TISSUE == kNoTissue && FM_NO_DATA == kNoData);

OctScan scan_of(const fm_oct_scan& scan) {
  require(scan.scale == FM_LINEAR || scan.scale == FM_DECIBELS,
          "scale must be FM_LINEAR or FM_DECIBELS, not ", scan.scale);
  return {view("the volume", &scan.intensity),
          scan.scale == FM_DECIBELS,
          {scan.voxel_um[0], scan.voxel_um[1], scan.voxel_um[2]},
          scan.noise,
          scan.first_row,
          scan.rows};
}

FitMethod method_of(int32_t code) {
  if (code == FM_ADAPTIVE) return FitMethod::kAdaptive;
  if (code == FM_FIXED) return FitMethod::kFixed;
  if (code == FM_DEPTH_RESOLVED) return FitMethod::kDepthResolved;
  fail("method must be FM_ADAPTIVE, FM_FIXED or FM_DEPTH_RESOLVED, not ", code);
}

FitSettings settings_of(const fm_oct_fit& fit) {
  return {method_of(fit.method), fit.refractive_index, fit.window_um,
          optional_view("the sensitivity", fit.sensitivity)};
}

void run(const fm_oct_scan* scan, const FitSettings& settings, const OctOutputs& outputs,
         const fm_array* workspace, const Context& context) {
  attenuation(scan_of(non_null("scan", scan)), settings, outputs,
              optional_view("the workspace", workspace), context);
}

}  // namespace

fm_status fm_oct_reach(double voxel_um, int64_t* rows) {
  return guarded([&] { non_null("rows", rows) = smoothing_reach(voxel_um); });
}

fm_status fm_oct_workspace(int64_t rows, int64_t width, int64_t depth, int64_t* floats) {
  return guarded([&] { non_null("floats", floats) = attenuation_workspace(rows, width, depth); });
}

fm_status fm_oct_surface(const fm_oct_scan* scan, const fm_array* surface,
                         const fm_array* workspace, int32_t threads, void* stream) {
  return guarded([&] { run(scan, {}, {view("surface", surface)}, workspace, {threads, stream}); });
}

fm_status fm_oct_attenuation(const fm_oct_scan* scan, const fm_oct_fit* fit,
                             const fm_array* surface, const fm_array* mu, const fm_array* range_um,
                             const fm_array* r_squared, const fm_array* workspace, int32_t threads,
                             void* stream) {
  return guarded([&] {
    const OctOutputs outputs{view("surface", surface), view("mu", mu),
                             optional_view("range_um", range_um),
                             optional_view("r_squared", r_squared)};
    run(scan, settings_of(non_null("fit", fit)), outputs, workspace, {threads, stream});
  });
}

fm_status fm_oct_en_face(const fm_oct_scan* scan, const fm_oct_fit* fit, const float* depths_um,
                         int32_t depth_count, float thickness_um, const fm_array* surface,
                         const fm_array* intensity, const fm_array* mu, const fm_array* workspace,
                         int32_t threads, void* stream) {
  return guarded([&] {
    non_null("depths_um", depths_um);
    OctOutputs outputs{view("surface", surface)};
    outputs.en_face = EnFace{{depths_um, depths_um + std::max(depth_count, 0)},
                             thickness_um,
                             view("intensity", intensity),
                             view("mu", mu)};
    run(scan, settings_of(non_null("fit", fit)), outputs, workspace, {threads, stream});
  });
}
