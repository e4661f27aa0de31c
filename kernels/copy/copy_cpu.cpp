#include "common/dispatch.h"
#include "common/grid.h"
#include "common/rows_cpu.h"
#include "common/thread_pool.h"
#include "copy/copy.h"

namespace fastmargin {

template <>
void run_cpu<FASTMARGIN_TARGET>(const CopyOp& op, int threads) {
  const Image& image = op.image;
  const Partition bands = cells(image.height, 8);
  parallel_for(bands.parts, threads_for(3 * image.height * image.width, threads),
               [&](int64_t band) {
                 for (int64_t y = bands.edge(band); y < bands.edge(band + 1); ++y) {
                   uint8_t* row = op.out + y * op.out_row_stride;
                   if (image.wide) {
                     copy_row(image, y, 0, image.width, reinterpret_cast<uint16_t*>(row));
                   } else {
                     copy_row(image, y, 0, image.width, row);
                   }
                 }
               });
}

}  // namespace fastmargin
