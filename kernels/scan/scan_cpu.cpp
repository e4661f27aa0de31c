#include <algorithm>
#include <mutex>
#include <vector>

#include "common/dispatch.h"
#include "common/rows_cpu.h"
#include "common/thread_pool.h"
#include "scan/scan_rows_cpu.h"

namespace fastmargin {
namespace {

// Memory is read fastest in long runs, so a tile spans the window unless that is wider than this.
constexpr int64_t kTileWidth = 16384;

// The parts of a partition that meet [begin, end), with their edges clipped and relative to begin.
struct Cuts {
  int64_t first;
  std::vector<int64_t> edges;

  Cuts(const Partition& partition, int64_t begin, int64_t end) : first(partition.part_of(begin)) {
    const int64_t last = partition.part_of(end - 1);
    edges.reserve(last - first + 2);
    edges.push_back(0);
    for (int64_t part = first + 1; part <= last; ++part) {
      edges.push_back(partition.edge(part) - begin);
    }
    edges.push_back(end - begin);
  }
  int64_t size() const { return static_cast<int64_t>(edges.size()) - 1; }
};

// A range of the window's columns that starts and ends on the edges of overview pixels.
struct Stripe {
  int64_t left;  // in the window
  Cuts cells, bins;
};

template <bool kBgr>
void add_to_overview(ColumnSums columns, const Cuts& bins, int64_t sign, int64_t* sums) {
  for (int64_t bin = 0; bin < bins.size(); ++bin, sums += 3) {
    int64_t first = 0, green = 0, last = 0;
    for (int64_t x = bins.edges[bin]; x < bins.edges[bin + 1]; ++x) {
      first += columns.first_two[x] & 0xffff;
      green += columns.first_two[x] >> 16;
      last += columns.last[x];
    }
    sums[0] += sign * (kBgr ? last : first);
    sums[1] += sign * green;
    sums[2] += sign * (kBgr ? first : last);
  }
}

template <bool kBgr, bool kSum, int kRows = kMostRows<kSum>>
auto scanner_of(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return scanner_of<kBgr, kSum, kRows - 1>(rows);
  }
  return &scan_rows<kRows, kBgr, kSum>;
}

void count_levels(const Image image, const uint16_t* samples, int64_t count, int64_t* levels) {
  uint32_t bright = 0, past_white = 0;
  for (int64_t i = 0; i < count; ++i) {
    bright += image.is_bright(samples[i]);
    past_white += image.is_past_white(samples[i]);
  }
  levels[0] += bright;
  levels[1] += past_white;
}

// A tile is one stripe of one overview row, so it alone writes its sums. Cells are shared.
template <bool kBgr, bool kSum>
void scan_tile(const ScanOp& op, const Stripe& stripe, int64_t bin_row, std::mutex& shared) {
  const Cuts& cells = stripe.cells;
  const int64_t width = cells.edges.back();
  const int64_t bottom = std::min(op.top + op.window.height, op.bin_rows.edge(bin_row + 1));
  const int64_t most_rows =
      op.window.packed() ? kMostRows<kSum> : 1;  // the reader converts one at a time
  RowReader reader(op.window, width);
  std::vector<int64_t> counts;
  std::vector<uint32_t> words;

  for (int64_t y = std::max(op.top, op.bin_rows.edge(bin_row)); y < bottom;) {
    const int64_t cell_row = op.cell_rows.part_of(y);
    const int64_t end = std::min({bottom, op.cell_rows.edge(cell_row + 1), y + kMaxSummedRows});
    int64_t levels[2] = {};
    counts.assign(cells.size(), 0);
    words.assign(kSum ? 2 * (width + kColumnPadding) : 0, 0);
    const ColumnSums columns{words.data(), words.data() + words.size() / 2};

    while (y < end) {
      const int64_t rows = ceil_div(end - y, ceil_div(end - y, most_rows));  // in equal groups
      const auto scan_some = scanner_of<kBgr, kSum>(rows);
      const uint8_t* top = reader.read(y - op.top, stripe.left, width);
      for (int64_t cell = 0; cell < cells.size(); ++cell) {
        counts[cell] += scan_some(top, op.window.row_stride, width, cells.edges[cell],
                                  cells.edges[cell + 1], op.least_luma, columns);
      }
      if (op.levels) count_levels(op.window, reader.words(), 3 * width, levels);
      y += rows;
    }
    if (kSum) {
      add_to_overview<kBgr>(columns, stripe.bins, op.sign, op.sums_at(bin_row, stripe.bins.first));
    }

    const std::lock_guard lock(shared);
    int64_t* totals = op.count_at(cell_row, cells.first);
    for (int64_t cell = 0; cell < cells.size(); ++cell) totals[cell] += op.sign * counts[cell];
    for (int i = 0; op.levels && i < 2; ++i) op.levels[i] += op.sign * levels[i];
  }
}

std::vector<Stripe> cut_stripes(const ScanOp& op) {
  const Cuts bins(op.bin_cols, op.left, op.left + op.window.width);
  const Partition groups{bins.size(), std::min(bins.size(), ceil_div(op.window.width, kTileWidth))};
  std::vector<Stripe> stripes;
  for (int64_t group = 0; group < groups.parts; ++group) {
    const int64_t begin = op.left + bins.edges[groups.edge(group)];
    const int64_t end = op.left + bins.edges[groups.edge(group + 1)];
    stripes.push_back({begin - op.left, {op.cell_cols, begin, end}, {op.bin_cols, begin, end}});
  }
  return stripes;
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const ScanOp& given, int threads) {
  // OpenCV's order is as common as RGB, and is read as it lies rather than reordered.
  ScanOp op = given;
  const bool bgr = !op.window.wide && op.window.pixel_stride == 3 && op.window.channel_stride == -1;
  if (bgr) {
    op.window.data -= 2;
    op.window.channel_stride = 1;
  }
  const auto scan_one = op.sums ? (bgr ? scan_tile<true, true> : scan_tile<false, true>)
                                : (bgr ? scan_tile<true, false> : scan_tile<false, false>);

  const std::vector<Stripe> stripes = cut_stripes(op);
  const auto across = static_cast<int64_t>(stripes.size());
  const int64_t first = op.bin_rows.part_of(op.top);
  const int64_t down = op.bin_rows.part_of(op.top + op.window.height - 1) - first + 1;
  std::mutex shared;
  threads = threads_for(op.window.height * op.window.width / 2, threads);  // a pixel is cheap
  parallel_for(down * across, threads, [&](int64_t tile) {
    scan_one(op, stripes[tile % across], first + tile / across, shared);
  });
}

}  // namespace fastmargin
