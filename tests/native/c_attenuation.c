/* The OCT calls as a C99 program sees them. */
#include <math.h>

#include "c_calls.h"

enum { WIDTH = 3, DEPTH = 200, TOP = 30 };

static float volume[1][WIDTH][DEPTH], mu[1][WIDTH][DEPTH];
static int64_t surface[1][WIDTH];
static const fm_oct_fit adaptive = {.window_um = 100, .refractive_index = 1.4f};

#define SURFACE (&ARRAY(surface, FM_INT64, 1, WIDTH))
#define LIKE_VOLUME(values) (&ARRAY(values, FM_FLOAT32, 1, WIDTH, DEPTH))

/* A-scans too far apart to be smoothed together: tissue of 4 per mm, air, and no data. */
static fm_oct_scan three_a_scans(void) {
  for (int z = 0; z < DEPTH; ++z) {
    volume[0][0][z] = z < TOP ? 0 : (float)(60 - 20 / log(10) * 4 * 0.0025 * z);
    volume[0][1][z] = 0;
    volume[0][2][z] = NAN;
  }
  return (fm_oct_scan){*LIKE_VOLUME(volume), FM_DECIBELS, {100, 100, 3.5f}, 1, 0, 1};
}

static void structs_have_no_padding(void) {
  CHECK(sizeof(fm_oct_scan) == 128 && sizeof(fm_oct_fit) == 24);
}

static void the_surface_tells_tissue_from_air_and_from_no_data(void) {
  const fm_oct_scan scan = three_a_scans();
  CHECK(fm_oct_surface(&scan, SURFACE, NULL, 1, NULL) == FM_OK);
  HOLDS(surface, int64_t, TOP, FM_NO_TISSUE, FM_NO_DATA);
}

static void each_method_finds_the_attenuation(void) {
  const fm_oct_scan scan = three_a_scans();
  fm_oct_fit fit = adaptive;
  for (fit.method = FM_ADAPTIVE; fit.method <= FM_DEPTH_RESOLVED; ++fit.method) {
    CHECK(fm_oct_attenuation(&scan, &fit, SURFACE, LIKE_VOLUME(mu), NULL, NULL, NULL, 1, NULL) ==
          FM_OK);
    CHECK(fabs(mu[0][0][100] - 4) < 0.01);
    CHECK(isnan(mu[0][0][TOP - 1]) && isnan(mu[0][1][100]) && isnan(mu[0][2][100]));
  }
}

static void the_sensitivity_is_divided_out_and_the_fit_described(void) {
  static float sensitivity[DEPTH], range_um[1][WIDTH][DEPTH], r_squared[1][WIDTH][DEPTH];
  for (int z = 0; z < DEPTH; ++z) sensitivity[z] = expf(-2 * 0.0025f * z);
  const fm_oct_scan scan = three_a_scans();
  const fm_oct_fit fit = {&ARRAY(sensitivity, FM_FLOAT32, DEPTH), 102.5, 1.4f, FM_FIXED};
  CHECK(fm_oct_attenuation(&scan, &fit, SURFACE, LIKE_VOLUME(mu), LIKE_VOLUME(range_um),
                           LIKE_VOLUME(r_squared), NULL, 1, NULL) == FM_OK);
  CHECK(fabs(mu[0][0][100] - 3) < 0.01);
  CHECK(fabs(range_um[0][0][100] - 102.5) < 0.01 && r_squared[0][0][100] > 0.999);
}

static void en_face_images_follow_the_surface(void) {
  const fm_oct_scan scan = three_a_scans();
  const float depths_um[] = {101.25f, 1000};
  float light[2][1][WIDTH], layers[2][1][WIDTH];
  CHECK(fm_oct_en_face(&scan, &adaptive, depths_um, 2, 2.5f, SURFACE,
                       &ARRAY(light, FM_FLOAT32, 2, 1, WIDTH),
                       &ARRAY(layers, FM_FLOAT32, 2, 1, WIDTH), NULL, 1, NULL) == FM_OK);
  CHECK(fabs(10 * log10(light[0][0][0]) - volume[0][0][TOP + 40]) < 1e-3);
  CHECK(fabs(layers[0][0][0] - 4) < 0.01);
  CHECK(isnan(light[1][0][0]) && isnan(layers[1][0][0]) && isnan(light[0][0][1]));
}

static void sizes_are_given(void) {
  int64_t reach = 0, one = 0, ten = 0;
  CHECK(fm_oct_reach(20, &reach) == FM_OK && reach == 2);
  CHECK(fm_oct_workspace(1, 100, 500, &one) == FM_OK && one >= 100 * 500);
  CHECK(fm_oct_workspace(10, 100, 500, &ten) == FM_OK && ten == 10 * one);
  REFUSED(fm_oct_reach(0.02, &reach), "width in um");
  REFUSED(fm_oct_workspace(1, 100, 0, &one), "depth");
}

static void mistakes_are_refused(void) {
  fm_oct_scan scan = three_a_scans();
  fm_oct_fit fit = adaptive;
  REFUSED(fm_oct_surface(NULL, SURFACE, NULL, 1, NULL), "scan must not be NULL");
  REFUSED(fm_oct_attenuation(&scan, &fit, SURFACE, NULL, NULL, NULL, NULL, 1, NULL), "mu");
  fit.method = FM_DEPTH_RESOLVED;
  REFUSED(fm_oct_attenuation(&scan, &fit, SURFACE, LIKE_VOLUME(mu), LIKE_VOLUME(mu), NULL, NULL, 1,
                             NULL),
          "no fitting range");
  fit.method = 7;
  REFUSED(fm_oct_attenuation(&scan, &fit, SURFACE, LIKE_VOLUME(mu), NULL, NULL, NULL, 1, NULL),
          "method");
  scan.rows = 2;
  REFUSED(fm_oct_surface(&scan, SURFACE, NULL, 1, NULL), "no 2 rows");
  scan.scale = 0;
  REFUSED(fm_oct_surface(&scan, SURFACE, NULL, 1, NULL), "scale");
}

int main(void) {
  structs_have_no_padding();
  the_surface_tells_tissue_from_air_and_from_no_data();
  each_method_finds_the_attenuation();
  the_sensitivity_is_divided_out_and_the_fit_described();
  en_face_images_follow_the_surface();
  sizes_are_given();
  mistakes_are_refused();
  return 0;
}
