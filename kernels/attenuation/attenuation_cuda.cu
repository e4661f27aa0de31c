// Three launches for as many rows as the workspace holds. The volume and the results have z
// innermost, so the first and the last give a warp 32 depths. The sweeps between them give it 32
// A-scans, which the workspace interleaves. Every access then uses whole 32-byte sectors.
#include "attenuation/attenuation_math.h"
#include "common/dispatch.h"
#include "common/launch.cuh"

namespace fastmargin {
namespace {

constexpr int kSector = 8;              // floats
constexpr int kStep = kPlanes * kWarp;  // between depths, each of which holds all its planes

struct alignas(16) Sector {
  float values[kSector];
};

// The rows in the workspace. Each is padded to whole warps.
struct Batch {
  AttenuationOp op;
  int64_t first, padded_width;

  FM_DEVICE float* plane(int index, int64_t a_scan) const {
    return op.workspace + a_scan / kWarp * op.rule.depth * kStep + index * kWarp + a_scan % kWarp;
  }
};

// A thread of the first or last launch: one depth of a sector's A-scans.
struct Place {
  int z;
  int64_t a_scan, row, x;

  FM_DEVICE Place(const Batch& batch, int64_t thread) {
    const int64_t sector = thread / batch.op.rule.depth;
    z = static_cast<int>(thread - sector * batch.op.rule.depth);
    a_scan = sector * kSector;
    const int64_t down = a_scan / batch.padded_width;
    row = batch.first + down;
    x = a_scan - down * batch.padded_width;
  }
};

// Neighbours in x share their sums over y, which are made once. Knowing the type, the
// compiler can issue a column's loads together.
template <bool kFloat32>
struct Smooth {
  Batch batch;

  FM_DEVICE void operator()(int64_t thread) const {
    const AttenuationOp& op = batch.op;
    Source source = op.source;
    if (kFloat32) source.dtype = DType::kFloat32;
    const Place at(batch, thread);
    if (at.x >= source.width) return;
    const int64_t y = op.first_row + at.row;
    const int up = static_cast<int>(lesser<int64_t>(op.along_y.reach, y));
    const int down = static_cast<int>(lesser<int64_t>(op.along_y.reach, source.height - 1 - y));
    const int reach = op.along_x.reach;
    const int left = static_cast<int>(lesser<int64_t>(reach, at.x));
    const int right = static_cast<int>(lesser<int64_t>(kSector + reach, source.width - at.x));

    Weighted<float> totals[kSector];
    float centres[kSector] = {};
    for (int dx = -left; dx < right; ++dx) {
      Weighted<float> column;
      float centre = 0;
      FM_UNROLL_BY_4
      for (int dy = -up; dy <= down; ++dy) {
        const float sample = source.sample(source.at(y + dy, at.x + dx), at.z);
        column.add_sample(op.along_y[dy], sample);
        if (dy == 0) centre = sample;
      }
      FM_UNROLL
      for (int k = 0; k < kSector; ++k) {
        if (dx - k >= -reach && dx - k <= reach) totals[k].add(op.along_x[dx - k], column);
        if (dx == k) centres[k] = centre;
      }
    }
    Sector smoothed;
    FM_UNROLL
    for (int k = 0; k < kSector; ++k) {
      smoothed.values[k] = k < right ? totals[k].mean(centres[k]) : kMissing;
    }
    *reinterpret_cast<Sector*>(batch.plane(0, at.a_scan) + at.z * kStep) = smoothed;
  }
};

struct Analyse {
  Batch batch;

  FM_DEVICE void operator()(int64_t a_scan) const {
    const AttenuationOp& op = batch.op;
    const int64_t x = a_scan % batch.padded_width;
    if (x >= op.source.width) return;
    Planes<Line<float, kStep>> planes{{batch.plane(0, a_scan)},
                                      {batch.plane(1, a_scan)},
                                      {batch.plane(2, a_scan)},
                                      {batch.plane(3, a_scan)},
                                      0,
                                      0};
    const int surface = static_cast<int>(analyse(op.rule, op.fits(), planes));
    op.store_pixels(batch.first + a_scan / batch.padded_width, x, surface, planes.signal,
                    planes.begin, planes.end);
    for (int z = 0; op.mu && z < op.rule.depth; ++z) {
      if (z >= planes.begin && z < planes.end) continue;
      planes.signal[z] = not_a_number<float>();
      if (op.rule.details) planes.logs[z] = planes.counts[z] = not_a_number<float>();
    }
  }
};

struct Store {
  Batch batch;

  FM_DEVICE void copy(const Place& at, int plane, float* volume) const {
    if (!volume) return;
    const int64_t width = batch.op.source.width, depth = batch.op.rule.depth;
    const Sector sector =
        *reinterpret_cast<const Sector*>(batch.plane(plane, at.a_scan) + at.z * kStep);
    FM_UNROLL
    for (int k = 0; k < kSector; ++k) {
      if (at.x + k < width) volume[(at.row * width + at.x + k) * depth + at.z] = sector.values[k];
    }
  }

  FM_DEVICE void operator()(int64_t thread) const {
    const Place at(batch, thread);
    if (at.x >= batch.op.source.width) return;
    copy(at, 0, batch.op.mu);
    copy(at, 1, batch.op.r_squared);
    copy(at, 2, batch.op.range_um);
  }
};

}  // namespace

template <>
void run_cuda(const AttenuationOp& op, Device device, void* stream) {
  const int64_t padded_width = ceil_div(op.source.width, kWarp) * kWarp;
  // Batches are of one size, so that the last does not leave the GPU mostly idle.
  const int64_t rows = ceil_div(op.rows, ceil_div(op.rows, op.rows_at_once));
  for (int64_t first = 0; first < op.rows; first += rows) {
    const Batch batch{op, first, padded_width};
    const int64_t a_scans = lesser(rows, op.rows - first) * padded_width;
    const int64_t sectors = a_scans / kSector * op.rule.depth;
    if (op.source.dtype == DType::kFloat32) {
      cuda::for_each(sectors, device, stream, Smooth<true>{batch});
    } else {
      cuda::for_each(sectors, device, stream, Smooth<false>{batch});
    }
    cuda::for_each(a_scans, device, stream, Analyse{batch});
    if (op.mu) cuda::for_each(sectors, device, stream, Store{batch});
  }
}

}  // namespace fastmargin
