/* libfastmargin as a C99 program sees it. */
#include <fastmargin.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "c_calls.h"

/* Two cells of 2 x 2 px. Pure blue has a gray of 29, and pure red of 76. */
static uint8_t pixels[2][4][3] = {{{255, 0, 0}, {255, 0, 0}, {0, 0, 255}, {0, 0, 0}},
                                  {{255, 0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 255, 0}}};
static const fm_placement whole = {0, 0, 2, 4};
static const fm_normalization unit_range = {{0, 0, 0}, {1, 1, 1}};

static fm_image small_image(void) {
  return (fm_image){ARRAY(pixels, FM_UINT8, 2, 4, 3), FM_RGB, 255};
}

static fm_status count_cells(const fm_image* image, int64_t counts[2]) {
  return fm_scan(image, &whole, 2, 50, 1, &ARRAY(counts, FM_INT64, 1, 2), NULL, NULL, 1, NULL);
}

static void version_is_the_projects(void) { CHECK(strcmp(fm_version(), FASTMARGIN_VERSION) == 0); }

static void structs_have_the_documented_sizes(void) {
  CHECK(sizeof(fm_array) == 88 && sizeof(fm_image) == 96 && sizeof(fm_placement) == 32);
  CHECK(sizeof(fm_box) == 40 && sizeof(fm_normalization) == 24);
}

static void cells_span_a_side(void) {
  int64_t count = 0, edges[4] = {0};
  CHECK(fm_cell_count(1000, 400, &count) == FM_OK && count == 3);
  CHECK(fm_cell_edges(1000, 400, edges, 4) == FM_OK);
  HOLDS(edges, int64_t, 0, 333, 666, 1000);

  REFUSED(fm_cell_count(0, 400, &count), "a side must be");
  REFUSED(fm_cell_count(1000, 400, NULL), "count must not be NULL");
  REFUSED(fm_cell_edges(1000, 0, edges, 4), "patch_size");
  REFUSED(fm_cell_edges(1000, 400, NULL, 4), "edges must not be NULL");
  REFUSED(fm_cell_edges(1000, 100, edges, 4), "edge_count must be 11");
}

static void scan_adds_a_window_and_takes_it_back(void) {
  int64_t counts[2] = {0}, sums[6] = {0};
  const fm_array to_counts = ARRAY(counts, FM_INT64, 1, 2),
                 to_sums = ARRAY(sums, FM_INT64, 1, 2, 3);
  fm_image image = small_image();
  CHECK(fm_scan(&image, &whole, 2, 50, 1, &to_counts, &to_sums, NULL, 0, NULL) == FM_OK);
  HOLDS(counts, int64_t, 3, 1);
  HOLDS(sums, int64_t, 765, 0, 0, 0, 255, 255);

  image.pixels = ARRAY(pixels[1][3], FM_UINT8, 1, 1, 3);
  const fm_placement corner = {1, 3, 2, 4};
  CHECK(fm_scan(&image, &corner, 2, 50, -1, &to_counts, &to_sums, NULL, 0, NULL) == FM_OK);
  HOLDS(counts, int64_t, 3, 0);
  HOLDS(sums, int64_t, 765, 0, 0, 0, 0, 255);
}

static void scan_honours_strides_and_channel_order(void) {
  int64_t mirrored[2] = {0}, swapped[2] = {0};
  fm_image image = small_image();
  image.pixels = (fm_array){pixels[0][3], FM_UINT8, FM_HOST, 0, 3, {2, 4, 3}, {12, -3, 1}};
  CHECK(count_cells(&image, mirrored) == FM_OK);
  HOLDS(mirrored, int64_t, 1, 3);

  image = small_image();
  image.channel_order = FM_BGR;
  CHECK(count_cells(&image, swapped) == FM_OK);
  HOLDS(swapped, int64_t, 0, 2);
}

static void scan_narrows_16_bits_by_the_white_level(void) {
  uint16_t pixel[3] = {5000, 4095, 819};
  int64_t count = 0, sums[3] = {0}, levels[2] = {0};
  const fm_image image = {ARRAY(pixel, FM_UINT16, 1, 1, 3), FM_RGB, 4095};
  CHECK(fm_scan(&image, &(fm_placement){0, 0, 1, 1}, 1, 5, 1, &ARRAY(&count, FM_INT64, 1, 1),
                &ARRAY(sums, FM_INT64, 1, 1, 3), &ARRAY(levels, FM_INT64, 2), 1, NULL) == FM_OK);
  CHECK(count == 1 && levels[0] == 0 && levels[1] == 1);
  HOLDS(sums, int64_t, 255, 255, 51);
}

static void scan_refuses_bad_arguments_and_writes_nothing(void) {
  int64_t counts[2] = {0};
  const fm_image image = small_image();
  const fm_array to = ARRAY(counts, FM_INT64, 1, 2);
  const fm_placement outside = {0, 1, 2, 4};
  REFUSED(fm_scan(NULL, &whole, 2, 5, 1, &to, NULL, NULL, 1, NULL), "window must not be NULL");
  REFUSED(fm_scan(&image, NULL, 2, 5, 1, &to, NULL, NULL, 1, NULL), "placement must not be NULL");
  REFUSED(fm_scan(&image, &whole, 2, 5, 1, NULL, NULL, NULL, 1, NULL), "counts must not be NULL");
  REFUSED(fm_scan(&image, &outside, 2, 5, 1, &to, NULL, NULL, 1, NULL), "outside the image");
  REFUSED(fm_scan(&image, &whole, 1, 5, 1, &to, NULL, NULL, 1, NULL), "counts must have shape");
  REFUSED(fm_scan(&image, &whole, 2, 256, 1, &to, NULL, NULL, 1, NULL), "threshold");
  REFUSED(fm_scan(&image, &whole, 2, 5, 0, &to, NULL, NULL, 1, NULL), "sign");
  REFUSED(fm_scan(&image, &whole, 2, 5, 1, &to, &to, NULL, 1, NULL), "sums must have shape");
  REFUSED(fm_scan(&image, &whole, 2, 5, 1, &to, NULL, &to, 1, NULL), "levels must have shape");
  REFUSED(fm_scan(&image, &whole, 2, 5, 1, &to, NULL, NULL, -1, NULL), "threads");
  HOLDS(counts, int64_t, 0, 0);
}

#define REFUSED_WITH(change, words)              \
  do {                                           \
    fm_image image = small_image();              \
    change;                                      \
    REFUSED(count_cells(&image, counts), words); \
  } while (0)

static void malformed_arrays_are_refused(void) {
  int64_t counts[2] = {0};
  REFUSED_WITH(image.pixels.data = NULL, "NULL data");
  REFUSED_WITH(image.pixels.dtype = 0, "unknown dtype");
  REFUSED_WITH(image.pixels.dtype = FM_FLOAT64 + 1, "unknown dtype");
  REFUSED_WITH(image.pixels.dtype = FM_FLOAT32, "uint8 or uint16, not float32");
  REFUSED_WITH(image.pixels.memory = FM_CUDA + 1, "FM_HOST memory");
  REFUSED_WITH(image.pixels.device = 1, "FM_HOST memory");
  REFUSED_WITH((image.pixels.memory = FM_CUDA, image.pixels.device = -1), "ordinal");
  REFUSED_WITH(image.pixels.memory = FM_CUDA, "same device");
  REFUSED_WITH(image.pixels.ndim = 0, "dimensions");
  REFUSED_WITH(image.pixels.ndim = FM_MAX_DIMS + 1, "dimensions");
  REFUSED_WITH(image.pixels.shape[0] = -2, "negative");
  REFUSED_WITH(image.pixels.shape[1] = 1 << 25, "sides must be");
  REFUSED_WITH(image.pixels.shape[1] = INT64_MAX, "past any memory");
  REFUSED_WITH(image.channel_order = FM_BGR + 1, "channel_order");
  REFUSED_WITH(image.white_level = 0, "white_level");
  REFUSED_WITH((image.pixels = (fm_array){counts, FM_UINT16, FM_CUDA, 0, 3, {2, 1, 3}, {7, 6, 2}}),
               "aligned");
  HOLDS(counts, int64_t, 0, 0);
}

static void a_missing_gpu_is_a_device_error(void) {
  int64_t counts[2] = {0};
  fm_image image = small_image();
  fm_array to = ARRAY(counts, FM_INT64, 1, 2);
  image.pixels.memory = to.memory = FM_CUDA;
  image.pixels.device = to.device = 1000;
  FAILS(fm_scan(&image, &whole, 2, 5, 1, &to, NULL, NULL, 1, NULL), FM_DEVICE_ERROR, "CUDA");
}

static void gather_crops_orients_and_normalises(void) {
  const fm_image image = small_image();
  const fm_box box = {.y = 0, .x = 1, .height = 1, .width = 2, .orientation = 1};
  const fm_normalization normalization = {{0.5f, 0.25f, 0}, {0.5f, 0.125f, 2}};
  const float expected[6] = {-1, -2, 0.5f, 1, -2, 0};
  float out[6];
  CHECK(fm_gather(&image, &box, 1, &normalization, &ARRAY(out, FM_FLOAT32, 1, 1, 2, 3), 0, NULL) ==
        FM_OK);
  for (int i = 0; i < 6; ++i) CHECK(fabsf(out[i] - expected[i]) < 1e-6f);
}

static void gather_writes_either_half_precision(void) {
  const fm_image image = small_image();
  const fm_box red = {0, 0, 1, 1, 0};
  uint16_t bits[4];
  fm_array out = ARRAY(bits, FM_FLOAT16, 1, 1, 1, 4);
  CHECK(fm_gather(&image, &red, 1, &unit_range, &out, 1, NULL) == FM_OK);
  HOLDS(bits, uint16_t, 0x3c00, 0, 0, 0);
  out.dtype = FM_BFLOAT16;
  CHECK(fm_gather(&image, &red, 1, &unit_range, &out, 1, NULL) == FM_OK);
  HOLDS(bits, uint16_t, 0x3f80, 0, 0, 0);
}

static void gather_takes_no_boxes_and_refuses_bad_ones(void) {
  const fm_image image = small_image();
  const fm_box box = {0, 0, 1, 1, 0}, outside = {0, 0, 3, 1, 0};
  float values[3];
  const fm_array out = ARRAY(values, FM_FLOAT32, 1, 1, 1, 3);
  const fm_array none = ARRAY(NULL, FM_FLOAT32, 0, 1, 1, 3);
  CHECK(fm_gather(&image, NULL, 0, &unit_range, &none, 1, NULL) == FM_OK);
  REFUSED(fm_gather(NULL, &box, 1, &unit_range, &out, 1, NULL), "image must not be NULL");
  REFUSED(fm_gather(&image, NULL, 1, &unit_range, &out, 1, NULL), "boxes has NULL data");
  REFUSED(fm_gather(&image, &box, -1, &unit_range, &out, 1, NULL), "negative");
  REFUSED(fm_gather(&image, &outside, 1, &unit_range, &out, 1, NULL), "outside the image");
  REFUSED(fm_gather(&image, &box, 1, NULL, &out, 1, NULL), "normalization must not be NULL");
  REFUSED(fm_gather(&image, &box, 1, &unit_range, NULL, 1, NULL), "out must not be NULL");
  REFUSED(fm_gather(&image, &box, 1, &unit_range, &none, 1, NULL), "out must have shape");
}

static void region_means_average_the_upsampled_map(void) {
  double map[2] = {0, 1}; /* across four pixels: 0, 1/4, 3/4, 1 */
  float values[2];
  uint8_t flags[2];
  const fm_array heat = ARRAY(map, FM_FLOAT64, 1, 2), means = ARRAY(values, FM_FLOAT32, 1, 2);
  const fm_array important = ARRAY(flags, FM_BOOL, 1, 2);
  CHECK(fm_region_means(&heat, 2, 4, 2, 0.5f, &means, &important, 0, NULL) == FM_OK);
  HOLDS(values, float, 0.125f, 0.875f);
  HOLDS(flags, uint8_t, 0, 1);

  REFUSED(fm_region_means(NULL, 2, 4, 2, 0.5f, &means, &important, 1, NULL), "heat must not be");
  REFUSED(fm_region_means(&heat, 2, 4, 2, 0.5f, NULL, &important, 1, NULL), "means must not be");
  REFUSED(fm_region_means(&heat, 2, 4, 2, 0.5f, &means, NULL, 1, NULL), "important must not be");
  REFUSED(fm_region_means(&heat, 2, 4, 2, 0.5f, &means, &means, 1, NULL), "must be bool");
}

/* Large enough that a scan wakes three of the pool's threads, and a gather too. */
enum { SIDE = 1536, CELL = SIDE / 2, PATCH = 256, CALLERS = 4, ROUNDS = 3 };
static uint8_t ramp[SIDE][SIDE][3];

/* Each caller has its own threshold, box and mistake, so that no mix-up can pass. */
static void* call_repeatedly(void* argument) {
  const int caller = *(const int*)argument;
  const fm_image image = {ARRAY(ramp, FM_UINT8, SIDE, SIDE, 3), FM_RGB, 255};
  float* patch = malloc(sizeof(float[PATCH][PATCH][3]));
  char own_error[32];
  snprintf(own_error, sizeof own_error, "not %d", -1 - caller);
  CHECK(patch && *fm_last_error() == '\0');

  for (int round = 0; round < ROUNDS; ++round) {
    int64_t counts[4] = {0};
    REFUSED(fm_cell_count(-1 - caller, CELL, counts), own_error);
    CHECK(fm_scan(&image, &(fm_placement){0, 0, SIDE, SIDE}, CELL, caller, 1,
                  &ARRAY(counts, FM_INT64, 2, 2), NULL, NULL, 4, NULL) == FM_OK);
    CHECK(*fm_last_error() == '\0');
    for (int i = 0; i < 4; ++i) CHECK(counts[i] == CELL * (CELL / 256) * (255 - caller));

    CHECK(fm_gather(&image, &(fm_box){0, caller, PATCH, PATCH, 0}, 1, &unit_range,
                    &ARRAY(patch, FM_FLOAT32, 1, PATCH, PATCH, 3), 4, NULL) == FM_OK);
    for (int i = 0; i < PATCH * PATCH * 3; ++i) {
      CHECK(fabsf(255 * patch[i] - (i / 3 + caller) % 256) < 1e-3f);
    }
  }
  free(patch);
  return NULL;
}

static void concurrent_callers_get_their_own_results_and_errors(void) {
  for (int x = 0; x < SIDE; ++x) memset(ramp[0][x], x % 256, 3);
  for (int y = 1; y < SIDE; ++y) memcpy(ramp[y], ramp[0], sizeof ramp[0]);
  REFUSED(fm_cell_count(1, 1, NULL), "count");

  pthread_t threads[CALLERS];
  int callers[CALLERS];
  for (int i = 0; i < CALLERS; ++i) {
    callers[i] = i;
    CHECK(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]) == 0);
  }
  for (int i = 0; i < CALLERS; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(strcmp(fm_last_error(), "count must not be NULL") == 0);
}

int main(void) {
  version_is_the_projects();
  structs_have_the_documented_sizes();
  cells_span_a_side();
  scan_adds_a_window_and_takes_it_back();
  scan_honours_strides_and_channel_order();
  scan_narrows_16_bits_by_the_white_level();
  scan_refuses_bad_arguments_and_writes_nothing();
  malformed_arrays_are_refused();
  a_missing_gpu_is_a_device_error();
  gather_crops_orients_and_normalises();
  gather_writes_either_half_precision();
  gather_takes_no_boxes_and_refuses_bad_ones();
  region_means_average_the_upsampled_map();
  concurrent_callers_get_their_own_results_and_errors();
  return 0;
}
