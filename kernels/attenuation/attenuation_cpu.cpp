// A thread walks down a narrow strip of the volume, so that all its working values stay in cache.
// Smoothed A-scans are transposed into lanes, swept, and transposed back.
#include <atomic>

#include "attenuation/smoothing_cpu.h"
#include "common/dispatch.h"
#include "common/thread_pool.h"

namespace fastmargin {
namespace {

using VectorPlanes = Planes<Line<Vector>>;

// Writes a plane's first `lanes` A-scans. They are put together in the plane of levels, now unused,
// since memory takes one long copy much faster than many short ones side by side. Going upwards, a
// block that runs over into the next A-scan is overwritten.
void store_plane(const VectorPlanes& planes, Line<Vector> plane, int depth, int lanes, float* to) {
  const Vector none = not_a_number<Vector>();
  const int begin = planes.begin, end = planes.end;
  auto* a_scans = reinterpret_cast<float*>(planes.levels.data);
  for (int top = (depth - 1) / kLanes * kLanes; top >= 0; top -= kLanes) {
    for (int z = top; z < lesser(top + kLanes, begin); ++z) plane[z] = none;
    for (int z = greater(top, end); z < top + kLanes; ++z) plane[z] = none;
    Vector square[kLanes];
    for (int i = 0; i < kLanes; ++i) square[i] = plane[top + i];
    transpose(square);
    for (int lane = 0; lane < kLanes; ++lane) {
      const Vector values = square[lane];
      std::memcpy(a_scans + lane * depth + top, &values, sizeof values);
    }
  }
  std::memcpy(to, a_scans, sizeof(float) * lanes * depth);
}

void finish_lanes(const AttenuationOp& op, int64_t row, int64_t x, VectorPlanes planes) {
  const Rule rule = op.rule;  // stores cannot alias a local
  const Vector surfaces = analyse(rule, op.fits(), planes);

  const int lanes = static_cast<int>(lesser<int64_t>(kLanes, op.source.width - x));
  for (int lane = 0; lane < lanes; ++lane) {
    const float surface = reinterpret_cast<const float*>(&surfaces)[lane];
    const Line<float, kLanes> mu{reinterpret_cast<float*>(planes.signal.data) + lane};
    op.store_pixels(row, x + lane, static_cast<int>(surface), mu, planes.begin, planes.end);
  }
  const int64_t offset = (row * op.source.width + x) * rule.depth;
  if (op.mu) store_plane(planes, planes.signal, rule.depth, lanes, op.mu + offset);
  if (op.r_squared) store_plane(planes, planes.logs, rule.depth, lanes, op.r_squared + offset);
  if (op.range_um) store_plane(planes, planes.counts, rule.depth, lanes, op.range_um + offset);
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const AttenuationOp& op, int threads) {
  const int64_t width = op.source.width, depth = ceil_div(op.rule.depth, kLanes) * kLanes;
  const int workers = threads_for(op.rows * width * depth * sizeof(float), threads);

  // Each piece reads its neighbours' edges again, so it is large beside the smoothing's reach.
  const int64_t columns = ceil_div(greater(16, 2 * op.along_x.reach), kLanes) * kLanes;
  const int64_t strips = ceil_div(width, columns);
  const int64_t wanted =
      workers == 1 ? 1 : greater<int64_t>(workers, ceil_div(8 * workers, strips));
  const int64_t rows = greater<int64_t>(ceil_div(op.rows, wanted), 8 * op.along_y.reach);
  const int64_t bands = ceil_div(op.rows, rows), pieces = strips * bands;

  std::atomic<int64_t> next{0};
  parallel_for(lesser<int64_t>(workers, pieces), workers, [&](int64_t) {
    Smoother smoother(op, columns);
    const Vectors values(kPlanes * depth);
    const VectorPlanes planes{
        {values.at(0)}, {values.at(depth)}, {values.at(2 * depth)}, {values.at(3 * depth)}, 0, 0};
    for (int64_t piece = next++; piece < pieces; piece = next++) {
      // Threads take different bands, or they would fault on the same new pages of the output.
      const int64_t left = piece / bands * columns, top = piece % bands * rows;
      smoother.start_strip(left, columns);
      for (int64_t row = top; row < lesser(top + rows, op.rows); ++row) {
        smoother.start_row(op.first_row + row);
        for (int64_t x = left; x < lesser(left + columns, width); x += kLanes) {
          smoother.read(x, planes.signal.data);
          finish_lanes(op, row, x, planes);
        }
      }
    }
  });
}

}  // namespace fastmargin
