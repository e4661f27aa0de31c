// The C interface of the whole-surface kernels.
#include "fastmargin.h"

#include "calls.h"
#include "common/grid.h"
#include "gather/gather.h"
#include "region_means/region_means.h"
#include "scan/scan.h"

using namespace fastmargin;

namespace {

std::pair<Array, PixelFormat> image_view(const char* name, const fm_image* pointer) {
  const fm_image& image = non_null(name, pointer);
  require(image.channel_order == FM_RGB || image.channel_order == FM_BGR,
          "channel_order must be FM_RGB or FM_BGR, not ", image.channel_order);
  return {view(name, &image.pixels), {image.channel_order == FM_BGR, image.white_level}};
}

}  // namespace

const char* fm_version() { return FASTMARGIN_VERSION; }

const char* fm_last_error() { return last_error; }

fm_status fm_cell_count(int64_t length, int64_t patch_size, int64_t* count) {
  return guarded([&] { non_null("count", count) = cells(length, patch_size).parts; });
}

fm_status fm_cell_edges(int64_t length, int64_t patch_size, int64_t* edges, int64_t edge_count) {
  return guarded([&] {
    const Partition side = cells(length, patch_size);
    non_null("edges", edges);
    require(edge_count == side.parts + 1, "edge_count must be ", side.parts + 1, ", not ",
            edge_count);
    for (int64_t k = 0; k < edge_count; ++k) edges[k] = side.edge(k);
  });
}

fm_status fm_scan(const fm_image* window, const fm_placement* placement, int64_t patch_size,
                  int32_t threshold, int32_t sign, const fm_array* counts, const fm_array* sums,
                  const fm_array* levels, int32_t threads, void* stream) {
  return guarded([&] {
    const auto [pixels, format] = image_view("window", window);
    const fm_placement& at = non_null("placement", placement);
    const ScanTotals totals{view("counts", counts), optional_view("sums", sums),
                            optional_view("levels", levels), sign};
    scan(pixels, format, {at.y, at.x, at.image_height, at.image_width}, patch_size, threshold,
         totals, {threads, stream});
  });
}

fm_status fm_gather(const fm_image* image, const fm_box* boxes, int64_t box_count,
                    const fm_normalization* normalization, const fm_array* out, int32_t threads,
                    void* stream) {
  return guarded([&] {
    const auto [pixels, format] = image_view("image", image);
    const fm_array table{const_cast<fm_box*>(boxes), FM_INT64, FM_HOST, 0, 2, {box_count, 5}, {}};
    const auto& [mean, deviation] = non_null("normalization", normalization);
    gather(pixels, format, view("boxes", &table),
           {{mean[0], mean[1], mean[2]}, {deviation[0], deviation[1], deviation[2]}},
           view("out", out), {threads, stream});
  });
}

fm_status fm_region_means(const fm_array* heat, int64_t height, int64_t width, int64_t patch_size,
                          float threshold, const fm_array* means, const fm_array* important,
                          int32_t threads, void* stream) {
  return guarded([&] {
    region_means(view("heat", heat), height, width, patch_size, threshold, view("means", means),
                 view("important", important), {threads, stream});
  });
}
