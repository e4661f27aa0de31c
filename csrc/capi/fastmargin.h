/* libfastmargin: fastmargin's kernels for C99, and for anything that can call C.
 *
 * These rules hold for every call.
 *
 * Ownership  The caller allocates and frees every array. The library keeps no pointer, and cannot
 *            check that a buffer is as large as its fm_array says. An output that lies between the
 *            first and last bytes of another array of the call is refused.
 * Threads    Any thread may call at any time. Calls may share inputs, but not outputs.
 * Host       With host arrays, a call returns when it is done. It uses at most `threads` threads
 *            (1 to 1024, or 0 for every core that the process may use), the caller's among them,
 *            and its result does not depend on their number. `stream` is ignored.
 * CUDA       With CUDA arrays, a call queues its work on `stream`, a cudaStream_t of the arrays'
 *            device (NULL is the legacy default stream), and does not wait. The arrays' data must
 *            live until that work is done; the structs need not. A fault in the work is reported by
 *            CUDA when the caller next waits. The current device is kept. `threads` is ignored.
 * Errors     A call returns FM_OK or an error, which fm_last_error explains. It never throws or
 *            prints. After FM_INPUT_ERROR the outputs are unchanged. After another error they may
 *            be partly written. In both cases the library remains usable.
 * Unloading  Worker threads sleep in the library until the process ends. On Linux it therefore
 *            stays loaded after dlclose; elsewhere, do not unload it.
 */
#ifndef FASTMARGIN_H
#define FASTMARGIN_H

#include <stdint.h>

#if !defined(_WIN32)
#define FM_API __attribute__((visibility("default")))
#elif defined(FASTMARGIN_BUILDING_LIBRARY)
#define FM_API __declspec(dllexport)
#else
#define FM_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t fm_status;
enum {
  FM_OK = 0,
  FM_INPUT_ERROR = 1,   /* an argument breaks the call's contract */
  FM_DEVICE_ERROR = 2,  /* a GPU, or the instruction set in FASTMARGIN_ISA, is missing or failed */
  FM_OUT_OF_MEMORY = 3, /* of host memory */
  FM_INTERNAL_ERROR = 4 /* anything else */
};

/* fm_array.dtype. Zero is no type, so that a forgotten one is refused. */
enum {
  FM_BOOL = 1, /* one byte, 0 or 1 */
  FM_UINT8 = 2,
  FM_UINT16 = 3,
  FM_INT64 = 4,
  FM_FLOAT16 = 5,
  FM_BFLOAT16 = 6,
  FM_FLOAT32 = 7,
  FM_FLOAT64 = 8
};

/* fm_array.memory. Pinned memory is FM_HOST. */
enum { FM_HOST = 0, FM_CUDA = 1 };

/* fm_image.channel_order */
enum { FM_RGB = 0, FM_BGR = 1 };

enum { FM_MAX_DIMS = 4 };

/* A view of the caller's memory. "Dense" means row-major with no gaps. Outputs and CUDA arrays must
 * be aligned to their element's size. On 64-bit systems no struct here has padding. */
typedef struct fm_array {
  void* data; /* the element whose indices are all zero; NULL only if the array is empty */
  int32_t dtype;
  int32_t memory;
  int32_t device; /* the CUDA device's ordinal; 0 on the host */
  int32_t ndim;   /* 1 to FM_MAX_DIMS; entries of shape and strides beyond it are ignored */
  int64_t shape[FM_MAX_DIMS];
  int64_t strides[FM_MAX_DIMS]; /* bytes, of either sign; all zero means dense */
} fm_array;

/* A colour image, which is only read. Strides describe padded rows, a fourth channel, separate
 * planes or bottom-up rows, with no copy. */
typedef struct fm_image {
  fm_array pixels; /* height x width x 3, FM_UINT8 or FM_UINT16, sides of 1 to 2^24 px */
  int32_t channel_order;
  int32_t white_level; /* 255 to 65535: the 16-bit sample that maps to 255. For 8 bits, give 255. */
} fm_image;

/* Where a window's first pixel lies in the whole image, whose size sets the grid. */
typedef struct fm_placement {
  int64_t y, x;
  int64_t image_height, image_width;
} fm_placement;

/* A region of an image. Of orientation, bit 0 mirrors left and right, bit 1 mirrors top and bottom,
 * and bit 2 then transposes. */
typedef struct fm_box {
  int64_t y, x, height, width, orientation;
} fm_box;

/* A sample, on the scale where white is 1, becomes (sample - mean) / std. In the order R, G, B. */
typedef struct fm_normalization {
  float mean[3]; /* -10 to 10 */
  float std[3];  /* finite, and at least 0.001 */
} fm_normalization;

/* The loaded library's version, as "major.minor.patch". The library owns the text, which never
 * changes. Cannot fail. */
FM_API const char* fm_version(void);

/* Why this thread's latest call that returns a status failed, or "" if it did not. The library owns
 * the text, which lasts until this thread's next such call or its end. Cannot fail. */
FM_API const char* fm_last_error(void);

/* Writes to `count` how many cells span a side of `length` px: the whole number that comes nearest
 * to `patch_size` px each. An image's grid is its height's count by its width's.
 *
 * FM_INPUT_ERROR: `length` or `patch_size` is outside 1 to 2^24, or `count` is NULL. */
FM_API fm_status fm_cell_count(int64_t length, int64_t patch_size, int64_t* count);

/* Writes those cells' edges to the caller's host array. Cell k is pixels edges[k] up to, but not
 * including, edges[k + 1].
 *
 * FM_INPUT_ERROR: as for fm_cell_count, or `edge_count` is not that count plus one. */
FM_API fm_status fm_cell_edges(int64_t length, int64_t patch_size, int64_t* edges,
                               int64_t edge_count);

/* Adds a window's pixels to an image's totals. The caller zeroes these first; windows that tile the
 * image then give the totals of the whole, exactly, in any order.
 *
 * threshold  0 to 255. A pixel is foreground if its 8-bit gray exceeds it.
 * sign       1 adds the window. -1 takes one that was added back out.
 * counts     cell rows x cell columns: foreground pixels.
 * sums       NULL, or rows x columns x 3: 8-bit R, G and B summed over each pixel of an overview.
 *            Its shape sets the overview's size, which is at most the image's.
 * levels     NULL, or two counts that show the scale of FM_UINT16 samples: those strictly between a
 *            quarter of the white level and it, and those past it.
 *
 * The totals are dense FM_INT64 on the window's device. They are outputs: threads that scan one
 * image take turns, or keep totals of their own and combine them.
 *
 * FM_INPUT_ERROR: an argument is not as above, or the window reaches outside the image.
 * After any other error, zero the totals and start again. */
FM_API fm_status fm_scan(const fm_image* window, const fm_placement* placement, int64_t patch_size,
                         int32_t threshold, int32_t sign, const fm_array* counts,
                         const fm_array* sums, const fm_array* levels, int32_t threads,
                         void* stream);

/* Crops boxes, resamples them with an antialiased bilinear filter, and normalises them, to make a
 * network's input.
 *
 * boxes  `box_count` boxes with sides of 1 to 65536 px, or NULL if there are none. They are in host
 *        memory whatever the image's, and may be reused as soon as the call returns.
 * out    dense, on the image's device: box_count x height x width x (3 or 4), of FM_FLOAT32,
 *        FM_BFLOAT16 or FM_FLOAT16, with sides of 1 to 4096. Channels are R, G, B and then zero.
 *
 * FM_INPUT_ERROR: an argument is not as above, or a box reaches outside the image.
 * After any other error the call may simply be repeated. */
FM_API fm_status fm_gather(const fm_image* image, const fm_box* boxes, int64_t box_count,
                           const fm_normalization* normalization, const fm_array* out,
                           int32_t threads, void* stream);

/* Writes the mean, over each cell, of a small map upsampled bilinearly (half-pixel centres, clamped
 * edges) to an image of `height` x `width` px.
 *
 * heat       2-D FM_FLOAT32 or FM_FLOAT64, of any strides; only read.
 * means      FM_FLOAT32. A NaN in the map makes the cells near it NaN.
 * important  FM_BOOL: whether the mean reaches `threshold`, which must not be NaN.
 *
 * Both outputs are dense, cell rows x cell columns, on the map's device.
 *
 * FM_INPUT_ERROR: an argument is not as above, or a size is outside 1 to 2^24.
 * After any other error the call may simply be repeated. */
FM_API fm_status fm_region_means(const fm_array* heat, int64_t height, int64_t width,
                                 int64_t patch_size, float threshold, const fm_array* means,
                                 const fm_array* important, int32_t threads, void* stream);

/* fm_oct_scan.scale. Zero is neither, so that a forgotten one is refused. */
enum { FM_LINEAR = 1, FM_DECIBELS = 2 };

/* fm_oct_fit.method */
enum { FM_ADAPTIVE = 0, FM_FIXED = 1, FM_DEPTH_RESOLVED = 2 };

/* The surface of an A-scan that has none. */
enum { FM_NO_TISSUE = -1, FM_NO_DATA = -2 };

/* An OCT volume or a slab of one, which is only read. Results are for `rows` rows from `first_row`.
 * The rows around them are read for smoothing: given fm_oct_reach of them on each side, a slab has
 * the same results as the whole volume. */
typedef struct fm_oct_scan {
  fm_array intensity; /* (y, x, z) of FM_FLOAT32, FM_FLOAT64, FM_UINT8 or FM_UINT16, of any strides,
                         with z up to 65536. NaN is no data. */
  int32_t scale;
  float voxel_um[3]; /* y and x, at least 0.5; z in air, at least 0.1 */
  double noise;      /* the mean linear intensity where there is no signal; 0 fits every depth */
  int64_t first_row, rows;
} fm_oct_scan;

typedef struct fm_oct_fit {
  const fm_array* sensitivity; /* NULL, or z dense FM_FLOAT32 on the scan's device: the confocal
                                  function times the roll-off */
  double window_um;       /* in tissue: the fixed range, or the least adaptive one; 100 is usual */
  float refractive_index; /* 1 to 4 */
  int32_t method;
} fm_oct_fit;

/* Writes how many rows on each side the smoothing reads, when they are `voxel_um` apart.
 *
 * FM_INPUT_ERROR: `voxel_um` is outside 0.5 to 10000, or `rows` is NULL. */
FM_API fm_status fm_oct_reach(double voxel_um, int64_t* rows);

/* Writes the size of the workspace with which a GPU takes `rows` rows at once. A GPU thread takes
 * an A-scan, so a large GPU needs some 250,000 of them at once.
 *
 * FM_INPUT_ERROR: a size is outside fm_oct_scan's limits, or `floats` is NULL. */
FM_API fm_status fm_oct_workspace(int64_t rows, int64_t width, int64_t depth, int64_t* floats);

/* Finds where tissue starts in each A-scan, passing over thin reflections from glass.
 *
 * surface    (rows, x), FM_INT64: a depth index, FM_NO_TISSUE or FM_NO_DATA.
 * workspace  NULL on the host. On a GPU, a 1-D FM_FLOAT32 output aligned to 16 bytes, of
 *            fm_oct_workspace floats for one row or more.
 *
 * In this call and the next two, the outputs are dense, on the scan's device.
 *
 * FM_INPUT_ERROR: an argument is not as above.
 * After any other error the call may simply be repeated. */
FM_API fm_status fm_oct_surface(const fm_oct_scan* scan, const fm_array* surface,
                                const fm_array* workspace, int32_t threads, void* stream);

/* fm_oct_surface, and in the same pass these, each (rows, x, z) of FM_FLOAT32 and NaN where there
 * is no valid fit.
 *
 * mu         the attenuation coefficient, per mm.
 * range_um   NULL, or the length of tissue fitted.
 * r_squared  NULL, or the share of the variance that the line explains.
 *
 * With FM_DEPTH_RESOLVED the last two must be NULL. */
FM_API fm_status fm_oct_attenuation(const fm_oct_scan* scan, const fm_oct_fit* fit,
                                    const fm_array* surface, const fm_array* mu,
                                    const fm_array* range_um, const fm_array* r_squared,
                                    const fm_array* workspace, int32_t threads, void* stream);

/* fm_oct_surface, and in the same pass means over layers that follow the surface.
 *
 * depths_um      1 to 64 depths of the layers' middles, in tissue, in host memory.
 * intensity, mu  (depth_count, rows, x), FM_FLOAT32: the linear intensity, not smoothed, and the
 *                attenuation per mm. NaN where under half of a layer's samples have a value. */
FM_API fm_status fm_oct_en_face(const fm_oct_scan* scan, const fm_oct_fit* fit,
                                const float* depths_um, int32_t depth_count, float thickness_um,
                                const fm_array* surface, const fm_array* intensity,
                                const fm_array* mu, const fm_array* workspace, int32_t threads,
                                void* stream);

/* What makes an extremal region maximally stable. For nuclei at 0.75 um a pixel: 6, 35, 500, 2.5
 * and 0.5. */
typedef struct fm_mser_settings {
  int64_t delta;              /* 0 to 255 levels */
  int64_t min_area, max_area; /* px, both included */
  float max_variation;        /* above 0 */
  float min_diversity;        /* at least 0, and below 1 */
} fm_mser_settings;

/* One row of the table of regions. */
typedef struct fm_region {
  int64_t image;          /* its place in the batch */
  int64_t seed_y, seed_x; /* its first pixel, in reading order, whose sample is `level` */
  int64_t level;          /* the threshold: its dimmest sample, or if dark its brightest */
  int64_t area;
  int64_t parent; /* the row of the smallest region around it, or -1 */
  int64_t sum_y, sum_x, sum_yy, sum_yx, sum_xx; /* over its pixels, of offsets from the seed */
} fm_region;

enum { FM_REGION_COLUMNS = 11 };

/* fm_mser's polarity */
enum { FM_BRIGHT = 0, FM_DARK = 1 };

/* Finds the maximally stable extremal regions, 8-connected. It waits for `stream`, and so refuses
 * one that is being captured into a graph. It takes its working memory on the image's device.
 *
 * gray     FM_UINT8, height x width or images x height x width, of any strides; only read. Sides
 *          are 1 to 2^24 px, and there are under 2^32 - 1 px in all.
 * mask     dense FM_BOOL of that shape: the union of the regions.
 * regions  NULL, or dense FM_INT64, any rows x FM_REGION_COLUMNS. Its first rows become fm_region
 *          structs, in the order of their seeds. Both arrays are on the image's device.
 * count    in host memory: the number of regions.
 *
 * FM_INPUT_ERROR: an argument is not as above, or `regions` has too few rows. If it is `regions`
 * that does not fit, `count` alone is written, to size the table for another call.
 * After any other error the call may simply be repeated. */
FM_API fm_status fm_mser(const fm_array* gray, int32_t polarity, const fm_mser_settings* settings,
                         const fm_array* mask, const fm_array* regions, int64_t* count,
                         int32_t threads, void* stream);

/* An image's component tree, from which any threads may select with any settings. */
typedef struct fm_component_tree fm_component_tree;

/* The first half of fm_mser, with its arguments and errors. Writes a new tree to `tree`. It does
 * not refer to `gray`, and the caller frees it with fm_component_tree_free. */
FM_API fm_status fm_component_tree_build(const fm_array* gray, int32_t polarity,
                                         fm_component_tree** tree, int32_t threads, void* stream);

/* The second half of fm_mser, with its arguments and errors. */
FM_API fm_status fm_component_tree_mser(const fm_component_tree* tree,
                                        const fm_mser_settings* settings, const fm_array* mask,
                                        const fm_array* regions, int64_t* count, int32_t threads,
                                        void* stream);

/* Frees a tree that no call is using. NULL is allowed. Cannot fail. */
FM_API void fm_component_tree_free(fm_component_tree* tree);

#ifdef __cplusplus
}
#endif

#endif
