#include <algorithm>
#include <vector>

#include "common/dispatch.h"
#include "common/grid.h"
#include "common/rows_cpu.h"
#include "common/thread_pool.h"
#include "gather/gather_math.h"

namespace fastmargin {
namespace {

// Every output column's taps, padded with zero weights to one length.
struct ColumnFilter {
  int64_t length;
  std::vector<int32_t> begins;
  std::vector<float> weights, inverse_totals;

  ColumnFilter(int64_t from, int64_t to)
      : length(ceil_div(2 * std::max(from, to), to)),
        begins(to),
        weights(to * length),
        inverse_totals(to) {
    for (int64_t x = 0; x < to; ++x) {
      const Taps taps(x, from, to);
      begins[x] = taps.begin;
      inverse_totals[x] = taps.inverse_total();
      for (int32_t i = taps.begin; i < taps.end; ++i) {
        weights[x * length + i - taps.begin] = taps.weight(i);
      }
    }
  }
};

FM_INLINE void add_weighted(const uint8_t* __restrict bytes, float weight, int64_t count,
                            float* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(bytes[i]);
}

// Works on four lanes a pixel, which is one vector. The fourth reads the next pixel's red, is
// normalised to zero, and in a three-channel line is then overwritten.
void filter_line(const GatherOp op, const ColumnFilter& filter, const float* __restrict columns,
                 float inverse_total, float* __restrict line) {
  for (int64_t x = 0; x < op.out_width; ++x) {
    const float* pixel = columns + 3 * filter.begins[x];
    const float* weights = filter.weights.data() + x * filter.length;
    float sum[4] = {};
    for (int64_t tap = 0; tap < filter.length; ++tap, pixel += 3) {
      for (int c = 0; c < 4; ++c) sum[c] += weights[tap] * pixel[c];
    }
    const float inverse = inverse_total * filter.inverse_totals[x];
    for (int c = 0; c < 4; ++c) line[x * op.out_channels + c] = op.normalize(sum[c], inverse, c);
  }
}

template <class T>
void gather_rows(const GatherOp& op, int64_t patch, int64_t top, int64_t bottom) {
  const Image source = crop(op.image, op.boxes[patch]);
  const ColumnFilter filter(source.width, op.out_width);
  const int64_t line_size = op.out_width * op.out_channels;
  RowReader reader(source, source.width);
  std::vector<float> columns(3 * (source.width + filter.length) + 1), line(line_size + 1);

  for (int64_t y = top; y < bottom; ++y) {
    const Taps taps(y, source.height, op.out_height);
    std::fill(columns.begin(), columns.end(), 0.0f);
    for (int32_t row = taps.begin; row < taps.end; ++row) {
      add_weighted(reader.read(row, 0, source.width), taps.weight(row), 3 * source.width,
                   columns.data());
    }
    filter_line(op, filter, columns.data(), taps.inverse_total(), line.data());
    T* out = static_cast<T*>(op.out) + (patch * op.out_height + y) * line_size;
    for (int64_t i = 0; i < line_size; ++i) out[i] = round_to<T>(line[i]);
  }
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const GatherOp& op, int threads) {
  threads = threads_for(op.count * op.out_height * op.out_width * 4 * sizeof(float), threads);
  if (op.count == 0) return;
  // With fewer patches than threads, patches are split into bands.
  const Partition bands{op.out_height, std::min(op.out_height, ceil_div(threads, op.count))};
  with_output_type(op, [&](auto type) {
    parallel_for(op.count * bands.parts, threads, [&](int64_t task) {
      const int64_t band = task % bands.parts;
      gather_rows<decltype(type)>(op, task / bands.parts, bands.edge(band), bands.edge(band + 1));
    });
  });
}

}  // namespace fastmargin
