#include "common/dispatch.h"
#include "common/launch.cuh"
#include "max_pool/max_pool_math.h"

namespace fastmargin {
namespace {

// A thread makes 16 bytes of one output pixel.
template <class Bits>
struct PoolVector {
  static constexpr int kLanes = kPoolVectorBytes / sizeof(Bits);
  struct alignas(kPoolVectorBytes) Vector {
    Bits lanes[kLanes];
  };

  MaxPoolOp op;

  FM_DEVICE void operator()(int64_t thread) const {
    const int64_t vectors = op.channels / kLanes;
    const int64_t pixel = thread / vectors, line = pixel / op.out_width;
    const int64_t image = line / op.out_height, y = line % op.out_height, x = pixel % op.out_width;
    Vector best{};
    FM_UNROLL
    for (int tap = 0; tap < 9; ++tap) {
      const auto seen = load<Vector>(op.window<Bits>(image, y, x, tap) + thread % vectors * kLanes);
      FM_UNROLL
      for (int i = 0; i < kLanes; ++i) best.lanes[i] = greater(best.lanes[i], seen.lanes[i]);
    }
    static_cast<Vector*>(op.out)[thread] = best;
  }
};

template <class Bits>
void pool(const MaxPoolOp& op, Device device, void* stream) {
  const int64_t values = op.batch * op.out_height * op.out_width * op.channels;
  cuda::for_each(values / PoolVector<Bits>::kLanes, device, stream, PoolVector<Bits>{op});
}

}  // namespace

template <>
void run_cuda(const MaxPoolOp& op, Device device, void* stream) {
  with_bits_type(op, [&](auto bits) { pool<decltype(bits)>(op, device, stream); });
}

}  // namespace fastmargin
