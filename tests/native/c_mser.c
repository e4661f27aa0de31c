/* MSER as a C99 program sees it. */
#include <pthread.h>

#include "c_calls.h"

/* A bright block of 2 x 3 px with a brighter pixel in it, and a dark pair. */
static uint8_t pixels[4][8] = {{50, 50, 50, 50, 50, 50, 50, 50},
                               {50, 90, 90, 90, 50, 50, 10, 50},
                               {50, 90, 200, 90, 50, 50, 10, 50},
                               {50, 50, 50, 50, 50, 50, 50, 50}};
static const fm_mser_settings settings = {6, 1, 10, 2.5f, 0.5f};

#define GRAY ARRAY(pixels, FM_UINT8, 4, 8)
#define MASK(values) ARRAY(values, FM_BOOL, 4, 8)
#define TABLE(values, rows) ARRAY(values, FM_INT64, rows, FM_REGION_COLUMNS)

static void structs_have_no_padding(void) {
  CHECK(sizeof(fm_mser_settings) == 32 && sizeof(fm_region) == 88);
}

static void bright_regions_nest(void) {
  uint8_t mask[4][8];
  fm_region regions[2];
  int64_t count = -1;
  CHECK(fm_mser(&GRAY, FM_BRIGHT, &settings, &MASK(mask), &TABLE(regions, 2), &count, 1, NULL) ==
        FM_OK);
  CHECK(count == 2);
  HOLDS(regions, fm_region,
        {.seed_y = 1,
         .seed_x = 1,
         .level = 90,
         .area = 6,
         .parent = -1,
         .sum_y = 3,
         .sum_x = 6,
         .sum_yy = 3,
         .sum_yx = 3,
         .sum_xx = 10},
        {.seed_y = 2, .seed_x = 2, .level = 200, .area = 1, .parent = 0});
  for (int i = 0; i < 32; ++i) CHECK(mask[i / 8][i % 8] == (pixels[i / 8][i % 8] >= 90));
}

static void the_table_is_optional(void) {
  uint8_t mask[4][8];
  int64_t count = -1;
  CHECK(fm_mser(&GRAY, FM_DARK, &settings, &MASK(mask), NULL, &count, 0, NULL) == FM_OK);
  CHECK(count == 1);
  for (int i = 0; i < 32; ++i) CHECK(mask[i / 8][i % 8] == (pixels[i / 8][i % 8] == 10));
}

static void a_short_table_gets_only_the_count(void) {
  uint8_t mask[4][8] = {{7}};
  fm_region region = {.area = 7};
  int64_t count = -1;
  REFUSED(fm_mser(&GRAY, FM_BRIGHT, &settings, &MASK(mask), &TABLE(&region, 1), &count, 1, NULL),
          "regions needs 2 rows");
  CHECK(count == 2 && mask[0][0] == 7 && mask[1][1] == 0 && region.area == 7);
}

static void* select_twice(void* tree) {
  uint8_t mask[4][8];
  int64_t count = -1;
  fm_mser_settings larger = settings;
  larger.min_area = 2;
  CHECK(fm_component_tree_mser(tree, &settings, &MASK(mask), NULL, &count, 1, NULL) == FM_OK);
  CHECK(count == 2 && mask[1][1] == 1);
  CHECK(fm_component_tree_mser(tree, &larger, &MASK(mask), NULL, &count, 1, NULL) == FM_OK);
  CHECK(count == 1 && mask[1][1] == 1);
  return NULL;
}

static void a_tree_outlives_its_image_and_serves_several_threads(void) {
  void* copy = malloc(sizeof pixels);
  fm_component_tree* tree = NULL;
  pthread_t other;
  memcpy(copy, pixels, sizeof pixels);
  CHECK(fm_component_tree_build(&ARRAY(copy, FM_UINT8, 4, 8), FM_BRIGHT, &tree, 1, NULL) == FM_OK);
  free(copy);
  CHECK(pthread_create(&other, NULL, select_twice, tree) == 0);
  select_twice(tree);
  CHECK(pthread_join(other, NULL) == 0);
  fm_component_tree_free(tree);
  fm_component_tree_free(NULL);
}

static void bad_arguments_are_refused(void) {
  uint8_t values[4][8];
  const fm_array gray = GRAY, mask = MASK(values);
  const fm_mser_settings unset = {0, 0, 0, 0, 0};
  fm_component_tree* tree = NULL;
  int64_t count = -1;
  REFUSED(fm_mser(NULL, FM_BRIGHT, &settings, &mask, NULL, &count, 1, NULL), "gray must not be");
  REFUSED(fm_mser(&mask, FM_BRIGHT, &settings, &mask, NULL, &count, 1, NULL), "must be uint8");
  REFUSED(fm_mser(&gray, 2, &settings, &mask, NULL, &count, 1, NULL), "polarity");
  REFUSED(fm_mser(&gray, FM_BRIGHT, NULL, &mask, NULL, &count, 1, NULL), "settings must not be");
  REFUSED(fm_mser(&gray, FM_BRIGHT, &unset, &mask, NULL, &count, 1, NULL), "max_variation");
  REFUSED(fm_mser(&gray, FM_BRIGHT, &settings, &gray, NULL, &count, 1, NULL), "mask must be bool");
  REFUSED(fm_mser(&gray, FM_BRIGHT, &settings, &mask, NULL, NULL, 1, NULL), "count must not be");
  REFUSED(fm_mser(&gray, FM_BRIGHT, &settings, &mask, NULL, &count, -1, NULL), "threads");
  REFUSED(fm_component_tree_build(&gray, FM_BRIGHT, NULL, 1, NULL), "tree must not be NULL");
  REFUSED(fm_component_tree_build(&mask, FM_BRIGHT, &tree, 1, NULL), "must be uint8");
  REFUSED(fm_component_tree_mser(tree, &settings, &mask, NULL, &count, 1, NULL), "tree must not");
  CHECK(count == -1);
}

int main(void) {
  structs_have_no_padding();
  bright_regions_nest();
  the_table_is_optional();
  a_short_table_gets_only_the_count();
  a_tree_outlives_its_image_and_serves_several_threads();
  bad_arguments_are_refused();
  return 0;
}
