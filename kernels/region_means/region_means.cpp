#include "region_means/region_means.h"

#include <cmath>

#include "common/dispatch.h"
#include "region_means/region_means_math.h"

namespace fastmargin {

void region_means(const Array& heat, int64_t height, int64_t width, int64_t patch_size,
                  float threshold, const Array& means, const Array& important,
                  const Context& context) {
  if (heat.ndim != 2 || lesser(heat.shape[0], heat.shape[1]) < 1 ||
      greater(heat.shape[0], heat.shape[1]) > kMaxSide) {
    fail("the map must be 2-D, with sides of 1 to ", kMaxSide, ", not ", shape_text(heat));
  }
  require(heat.dtype == DType::kFloat32 || heat.dtype == DType::kFloat64,
          "the map must be float32 or float64, not ", dtype_name(heat.dtype));
  require(!std::isnan(threshold), "threshold must be a number, not NaN");

  RegionMeansOp op{};
  op.heat = static_cast<const uint8_t*>(heat.data);
  op.heat_rows = heat.shape[0];
  op.heat_cols = heat.shape[1];
  op.row_stride = heat.strides[0];
  op.col_stride = heat.strides[1];
  op.heat_is_double = heat.dtype == DType::kFloat64;
  op.cell_rows = cells(height, patch_size);
  op.cell_cols = cells(width, patch_size);
  op.threshold = threshold;

  const int64_t rows = op.cell_rows.parts, cols = op.cell_cols.parts;
  require_dense("means", means, {rows, cols}, DType::kFloat32, heat.device);
  require_dense("important", important, {rows, cols}, DType::kBool, heat.device);
  op.means = static_cast<float*>(means.data);
  op.important = static_cast<bool*>(important.data);
  require_apart({means, important}, {heat});
  dispatch(op, heat.device, context);
}

}  // namespace fastmargin
