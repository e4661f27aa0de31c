#include "scan/scan.h"

#include <cstdlib>
#include <utility>

#include "common/dispatch.h"
#include "scan/scan_math.h"

namespace fastmargin {
namespace {

// An image stored column by column, as MATLAB's are, is scanned as its transpose.
void read_along_memory(ScanOp& op) {
  Image& window = op.window;
  if (window.row_stride == 0 || std::abs(window.row_stride) >= std::abs(window.pixel_stride))
    return;
  std::swap(window.height, window.width);
  std::swap(window.row_stride, window.pixel_stride);
  std::swap(op.top, op.left);
  std::swap(op.cell_rows, op.cell_cols);
  std::swap(op.bin_rows, op.bin_cols);
  op.transposed = true;
}

}  // namespace

void scan(const Array& window, const PixelFormat& format, const Placement& placement,
          int64_t patch_size, int64_t threshold, const ScanTotals& totals, const Context& context) {
  const int64_t height = placement.image_height, width = placement.image_width;
  ScanOp op{};
  op.window = as_image(window, format);
  op.top = placement.y;
  op.left = placement.x;
  op.cell_rows = cells(height, patch_size);
  op.cell_cols = cells(width, patch_size);
  require(op.top >= 0 && op.top <= height - op.window.height && op.left >= 0 &&
              op.left <= width - op.window.width,
          "the window reaches outside the image");
  op.least_luma = least_foreground_luma(threshold);
  op.sign = checked_sign(totals.sign);
  require_dense("counts", totals.counts, {op.cell_rows.parts, op.cell_cols.parts}, DType::kInt64,
                window.device);
  op.counts = static_cast<int64_t*>(totals.counts.data);

  if (totals.sums) {
    const int64_t rows = totals.sums->shape[0], cols = totals.sums->shape[1];
    require_dense("sums", *totals.sums, {rows, cols, 3}, DType::kInt64, window.device);
    require(rows >= 1 && rows <= height && cols >= 1 && cols <= width, "an image of ", width, " x ",
            height, " px has no overview of ", cols, " x ", rows);
    op.sums = static_cast<int64_t*>(totals.sums->data);
    op.bin_rows = {height, rows};
    op.bin_cols = {width, cols};
  } else {
    op.bin_rows = cells(height, 64);
    op.bin_cols = cells(width, 64);
  }

  if (totals.levels) {
    require_dense("levels", *totals.levels, {2}, DType::kInt64, window.device);
    if (op.window.wide) op.levels = static_cast<int64_t*>(totals.levels->data);
  }
  require_apart({totals.counts, totals.sums, totals.levels}, {window});
  read_along_memory(op);
  dispatch(op, window.device, context);
}

}  // namespace fastmargin
