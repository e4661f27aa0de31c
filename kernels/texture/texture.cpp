#include "texture/texture.h"

#include <tuple>

#include "common/dispatch.h"
#include "texture/texture_math.h"

namespace fastmargin {
namespace {

// The first of the cells that `length` pixels from `start` make up, and their number.
std::pair<int64_t, int64_t> whole_cells(const Partition& side, int64_t start, int64_t length) {
  require(start >= 0 && start <= side.length - length, "the window reaches outside the image");
  const int64_t first = side.part_of(start), end = side.part_of(start + length - 1) + 1;
  require(side.edge(first) == start && side.edge(end) == start + length,
          "the window must be whole cells");
  return {first, end - first};
}

}  // namespace

void texture(const Array& window, const PixelFormat& format, const Placement& placement,
             int64_t patch_size, int64_t threshold, double step_px, const Array& sums, int sign,
             const Context& context) {
  TextureOp op{};
  op.window = as_image(window, format);
  op.top = placement.y;
  op.left = placement.x;
  op.cell_rows = cells(placement.image_height, patch_size);
  op.cell_cols = cells(placement.image_width, patch_size);
  std::tie(op.first_row, op.rows) = whole_cells(op.cell_rows, op.top, op.window.height);
  std::tie(op.first_col, op.cols) = whole_cells(op.cell_cols, op.left, op.window.width);
  require(step_px > 0 && step_px <= kMaxSide, "step_px must be above 0 and at most ", kMaxSide,
          ", not ", step_px);
  op.fine_step = greater<int64_t>(1, static_cast<int64_t>(step_px + 0.5));
  op.coarse_step = greater<int64_t>(2, static_cast<int64_t>(4 * step_px + 0.5));

  op.least_luma = least_foreground_luma(threshold);
  op.sign = checked_sign(sign);
  require_dense("sums", sums, {op.cell_rows.parts, op.cell_cols.parts, kTextureSums}, DType::kInt64,
                window.device);
  op.sums = static_cast<int64_t*>(sums.data);
  require_apart({sums}, {window});
  dispatch(op, window.device, context);
}

}  // namespace fastmargin
