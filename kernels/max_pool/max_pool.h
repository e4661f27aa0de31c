// The pool that follows a network's stem: ReLU, then the maximum over 3 x 3 with stride 2 and
// padding 1. Unlike torch's, it computes no indices and moves 16 bytes at a time.
#pragma once

#include "common/array.h"

namespace fastmargin {

// `in` is dense, N x H x W x C of float32, bfloat16, float16 or uint8, with C filling a multiple of
// 16 bytes. `out` is like it, N x ceil(H / 2) x ceil(W / 2) x C. Both are aligned to 16 bytes.
// A NaN whose sign bit is set counts as negative, and any other as the greatest.
void relu_max_pool(const Array& in, const Array& out, const Context& context);

}  // namespace fastmargin
