#include <algorithm>
#include <mutex>
#include <vector>

#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "scan/scan_rows_cpu.h"

namespace fastmargin {
namespace {

// Memory is read fastest in long runs, so a tile spans the window unless that is wider than this.
constexpr int64_t kTileWidth = 16384;

// The parts of a partition that meet [begin, end), with their edges clipped and relative to begin.
struct Cuts {
  int64_t first, step = 1;  // the part of cut k is first + k step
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

  void mirror() {
    const int64_t length = edges.back();
    std::reverse(edges.begin(), edges.end());
    for (int64_t& edge : edges) edge = length - edge;
    first += size() - 1;
    step = -1;
  }
};

// A range of the window's columns that starts and ends on the edges of overview pixels.
struct Stripe {
  int64_t left;  // in the window
  Cuts cells, bins;
};

void add_to_overview(const ScanOp op, bool bgr, ColumnSums columns, int64_t bin_row,
                     const Cuts& bins) {
  const int64_t sign = op.sign, first_bin = bins.first, step = bins.step, count = bins.size();
  for (int64_t bin = 0, x = 0; bin < count; ++bin) {
    int64_t first = 0, green = 0, last = 0;
    for (const int64_t end = bins.edges[bin + 1]; x < end; ++x) {
      first += columns.first_two[x] & 0xffff;
      green += columns.first_two[x] >> 16;
      last += columns.last[x];
    }
    int64_t* sums = op.sums_at(bin_row, first_bin + bin * step);
    sums[0] += sign * (bgr ? last : first);
    sums[1] += sign * green;
    sums[2] += sign * (bgr ? first : last);
  }
}

template <bool kSum, int kRows = kMostRows<kSum>>
auto scanner_of(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return scanner_of<kSum, kRows - 1>(rows);
  }
  return &scan_rows<kRows, kSum>;
}

// Counts of 16 bits fill a vector as the samples do.
void count_levels(const Image image, const uint8_t* samples, int64_t count, int64_t* levels) {
  constexpr int64_t kRun = 1 << 15;
  for (int64_t begin = 0; begin < count; begin += kRun) {
    uint16_t bright = 0, past_white = 0;
    for (int64_t i = begin, end = std::min(begin + kRun, count); i < end; ++i) {
      const auto sample = load<uint16_t>(samples + 2 * i);
      bright += image.is_bright(sample);
      past_white += image.is_past_white(sample);
    }
    levels[0] += bright;
    levels[1] += past_white;
  }
}

bool is_read_in_place(const Image& image) {
  const bool padded = !image.wide && image.pixel_stride == 4 && image.channel_stride == 1;
  return image.packed() || (kReadsPadded && padded);
}

// A tile is one stripe of one overview row, so it alone writes its sums. Cells are shared.
template <bool kSum>
void scan_tile(const ScanOp& op, bool bgr, const Stripe& stripe, int64_t bin_row,
               std::mutex& shared) {
  const Cuts& cells = stripe.cells;
  const int64_t width = cells.edges.back();
  const int64_t bottom = std::min(op.top + op.window.height, op.bin_rows.edge(bin_row + 1));
  const bool in_place = is_read_in_place(op.window), padded = in_place && !op.window.packed();
  const int64_t most_rows = in_place ? kMostRows<kSum> : 1;  // the reader converts one at a time
  RowReader reader(op.window, in_place ? 0 : width);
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
      const auto scan_some = scanner_of<kSum>(rows);
      const uint8_t* top = in_place ? op.window.at(y - op.top, stripe.left)
                                    : reader.read(y - op.top, stripe.left, width);
      const Rows some{top, op.window.row_stride, width, padded, bgr};
      for (int64_t cell = 0; cell < cells.size(); ++cell) {
        counts[cell] +=
            scan_some(some, cells.edges[cell], cells.edges[cell + 1], op.least_luma, columns);
      }
      if (op.levels) count_levels(op.window, reader.samples(), 3 * width, levels);
      y += rows;
    }
    if (kSum) add_to_overview(op, bgr, columns, bin_row, stripe.bins);

    const std::lock_guard lock(shared);
    for (int64_t cell = 0; cell < cells.size(); ++cell) {
      *op.count_at(cell_row, cells.first + cell * cells.step) += op.sign * counts[cell];
    }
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

// Makes a view that is mirrored left to right run forwards through memory.
void unmirror(Image& window, std::vector<Stripe>& stripes) {
  window.data = window.at(0, window.width - 1);
  window.pixel_stride = -window.pixel_stride;
  for (Stripe& stripe : stripes) {
    stripe.left = window.width - stripe.left - stripe.cells.edges.back();
    stripe.cells.mirror();
    stripe.bins.mirror();
  }
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const ScanOp& given, int threads) {
  // OpenCV's order is as common as RGB, and is read as it lies rather than reordered.
  ScanOp op = given;
  const int64_t item = op.window.wide ? 2 : 1;
  const bool bgr = op.window.channel_stride == -item;
  if (bgr) {
    op.window.data -= 2 * item;
    op.window.channel_stride = item;
  }
  const auto scan_one = op.sums ? scan_tile<true> : scan_tile<false>;

  std::vector<Stripe> stripes = cut_stripes(op);
  if (op.window.pixel_stride < 0) unmirror(op.window, stripes);
  const auto across = static_cast<int64_t>(stripes.size());
  const int64_t first = op.bin_rows.part_of(op.top);
  const int64_t down = op.bin_rows.part_of(op.top + op.window.height - 1) - first + 1;
  std::mutex shared;
  // In the bytes that would take as long: a pixel read in place is cheap, and an overview's pixel
  // is not.
  const int64_t pixels = op.window.height * op.window.width;
  const int64_t bins = op.sums ? down * across * stripes[0].bins.size() : 0;
  threads =
      threads_for((is_read_in_place(op.window) ? pixels / 2 : 2 * pixels) + 32 * bins, threads);
  parallel_for(down * across, threads, [&](int64_t tile) {
    scan_one(op, bgr, stripes[tile % across], first + tile / across, shared);
  });
}

}  // namespace fastmargin
