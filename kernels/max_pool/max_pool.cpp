#include "max_pool/max_pool.h"

#include "common/dispatch.h"
#include "max_pool/max_pool_math.h"

namespace fastmargin {

void relu_max_pool(const Array& in, const Array& out, const Context& context) {
  require(in.dtype == DType::kFloat32 || in.dtype == DType::kBFloat16 ||
              in.dtype == DType::kFloat16 || in.dtype == DType::kUInt8,
          "the input must be float32, bfloat16, float16 or uint8, not ", dtype_name(in.dtype));
  MaxPoolOp op{};
  op.in = in.data;
  op.out = out.data;
  op.batch = in.shape[0];
  op.height = in.shape[1];
  op.width = in.shape[2];
  op.channels = in.shape[3];
  op.out_height = ceil_div(op.height, 2);
  op.out_width = ceil_div(op.width, 2);
  op.item_bytes = item_size(in.dtype);
  require_dense("the input", in, {op.batch, op.height, op.width, op.channels}, in.dtype, in.device);
  require_dense("out", out, {op.batch, op.out_height, op.out_width, op.channels}, in.dtype,
                in.device);
  require(op.channels * op.item_bytes % kPoolVectorBytes == 0 &&
              reinterpret_cast<uintptr_t>(in.data) % kPoolVectorBytes == 0 &&
              reinterpret_cast<uintptr_t>(out.data) % kPoolVectorBytes == 0,
          "every pixel must start on a multiple of ", kPoolVectorBytes, " bytes");
  require_apart({out}, {in});
  if (!is_empty(out)) dispatch(op, in.device, context);
}

}  // namespace fastmargin
