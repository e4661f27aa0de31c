#include "common/dispatch.h"
#include "common/launch.cuh"
#include "scan/scan_math.h"

namespace fastmargin {
namespace {

// A thread walks down a few neighbouring columns, so a warp reads 384 consecutive bytes a row, and
// keeps its totals in registers until it crosses the edge of a cell or an overview pixel.
constexpr int kColumns = 4;
constexpr int64_t kRows = 32;

struct ColumnTotals {
  uint32_t counts[kColumns] = {};
  uint32_t sums[kColumns][3] = {};
  uint32_t bright = 0, past_white = 0;

  FM_DEVICE void add(int column, const uint32_t (&rgb)[3], int32_t least_luma) {
    counts[column] += is_foreground(rgb[0], rgb[1], rgb[2], least_luma);
    FM_UNROLL
    for (int c = 0; c < 3; ++c) sums[column][c] += rgb[c];
  }
};

struct ScanColumns {
  ScanOp op;
  int64_t threads_across;
  bool word_aligned;  // every row is packed and starts on a multiple of four bytes

  FM_DEVICE void read_words(int64_t top, int64_t bottom, int64_t x, ColumnTotals& totals) const {
    const uint8_t* row = op.window.at(top, x);
    FM_UNROLL_BY_4
    for (int64_t y = 0; y < bottom - top; ++y) {
      const auto* from = reinterpret_cast<const uint32_t*>(row + y * op.window.row_stride);
      const uint32_t words[3] = {from[0], from[1], from[2]};
      FM_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        uint32_t rgb[3];
        FM_UNROLL
        for (int c = 0; c < 3; ++c) {
          const int byte = 3 * column + c;
          rgb[c] = (words[byte / 4] >> (8 * (byte % 4))) & 0xff;
        }
        totals.add(column, rgb, op.least_luma);
      }
    }
  }

  FM_DEVICE void read_samples(int64_t top, int64_t bottom, int64_t x, int columns,
                              ColumnTotals& totals) const {
    for (int64_t y = top; y < bottom; ++y) {
      FM_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        if (column >= columns) continue;
        uint32_t rgb[3];
        FM_UNROLL
        for (int c = 0; c < 3; ++c) {
          const uint16_t raw = op.window.raw(op.window.at(y, x + column), c);
          totals.bright += op.window.is_bright(raw);
          totals.past_white += op.window.is_past_white(raw);
          rgb[c] = op.window.to_8_bits(raw);
        }
        totals.add(column, rgb, op.least_luma);
      }
    }
  }

  // Columns that share a cell or an overview pixel share one atomic.
  FM_DEVICE void publish(const ColumnTotals& totals, int64_t cell_row, int64_t bin_row, int64_t x,
                         int columns) const {
    int64_t cell = op.cell_cols.part_of(x), bin = op.bin_cols.part_of(x);
    int64_t cell_end = op.cell_cols.edge(cell + 1), bin_end = op.bin_cols.edge(bin + 1);
    uint32_t count = 0, sums[3] = {};
    FM_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      if (column >= columns) continue;
      const int64_t next = x + column + 1;
      const bool last = column + 1 == columns;
      count += totals.counts[column];
      if (last || next == cell_end) {
        if (count) cuda::atomic_add(op.count_at(cell_row, cell), op.sign * count);
        count = 0;
        if (!last) cell_end = op.cell_cols.edge(++cell + 1);
      }
      if (!op.sums) continue;
      FM_UNROLL
      for (int c = 0; c < 3; ++c) sums[c] += totals.sums[column][c];
      if (last || next == bin_end) {
        FM_UNROLL
        for (int c = 0; c < 3; ++c) {
          if (sums[c]) cuda::atomic_add(op.sums_at(bin_row, bin) + c, op.sign * sums[c]);
          sums[c] = 0;
        }
        if (!last) bin_end = op.bin_cols.edge(++bin + 1);
      }
    }
    if (op.levels && totals.bright) cuda::atomic_add(op.levels, op.sign * totals.bright);
    if (op.levels && totals.past_white) {
      cuda::atomic_add(op.levels + 1, op.sign * totals.past_white);
    }
  }

  FM_DEVICE void operator()(int64_t thread) const {
    const int64_t x = thread % threads_across * kColumns;
    const int columns = static_cast<int>(lesser<int64_t>(kColumns, op.window.width - x));
    int64_t y = thread / threads_across * kRows;
    const int64_t bottom = lesser(y + kRows, op.window.height);
    while (y < bottom) {
      const int64_t cell_row = op.cell_rows.part_of(op.top + y);
      const int64_t bin_row = op.bin_rows.part_of(op.top + y);
      const int64_t edge = lesser(op.cell_rows.edge(cell_row + 1), op.bin_rows.edge(bin_row + 1));
      const int64_t end = lesser(bottom, edge - op.top);
      ColumnTotals totals;
      if (word_aligned && columns == kColumns) {
        read_words(y, end, x, totals);
      } else {
        read_samples(y, end, x, columns, totals);
      }
      publish(totals, cell_row, bin_row, op.left + x, columns);
      y = end;
    }
  }
};

}  // namespace

template <>
void run_cuda(const ScanOp& op, Device device, void* stream) {
  const Image& window = op.window;
  const int64_t across = ceil_div(window.width, kColumns);
  const bool word_aligned = window.packed() && window.row_stride % 4 == 0 &&
                            reinterpret_cast<uintptr_t>(window.data) % 4 == 0;
  cuda::for_each(across * ceil_div(window.height, kRows), device, stream,
                 ScanColumns{op, across, word_aligned});
}

}  // namespace fastmargin
