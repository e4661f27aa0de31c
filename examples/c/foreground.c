/* Scans an image strip by strip, as a line camera delivers it, and prints the foreground pixels of
 * each cell. */
#include <fastmargin.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEIGHT = 800, WIDTH = 1200, STRIP_HEIGHT = 100, PATCH_SIZE = 400, THRESHOLD = 5 };

static uint8_t strip[STRIP_HEIGHT][WIDTH][3];

/* In place of a camera: the specimen fills the top left 600 x 600 px. */
static void acquire_strip(int top) {
  memset(strip, 0, sizeof strip);
  for (int y = 0; y < STRIP_HEIGHT && top + y < 600; ++y) memset(strip[y], 200, 600 * 3);
}

static void check(fm_status status) {
  if (status == FM_OK) return;
  fprintf(stderr, "fastmargin: %s\n", fm_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  int64_t rows, cols;
  check(fm_cell_count(HEIGHT, PATCH_SIZE, &rows));
  check(fm_cell_count(WIDTH, PATCH_SIZE, &cols));
  int64_t* cells = calloc(rows * cols, sizeof *cells);
  if (!cells) return EXIT_FAILURE;

  const fm_array counts = {.data = cells, .dtype = FM_INT64, .ndim = 2, .shape = {rows, cols}};
  const fm_image window = {
      .pixels = {.data = strip, .dtype = FM_UINT8, .ndim = 3, .shape = {STRIP_HEIGHT, WIDTH, 3}},
      .channel_order = FM_RGB,
      .white_level = 255};
  for (int top = 0; top < HEIGHT; top += STRIP_HEIGHT) {
    acquire_strip(top);
    const fm_placement at = {.y = top, .x = 0, .image_height = HEIGHT, .image_width = WIDTH};
    check(fm_scan(&window, &at, PATCH_SIZE, THRESHOLD, 1, &counts, NULL, NULL, 0, NULL));
  }

  for (int64_t i = 0; i < rows * cols; ++i) {
    printf("%" PRId64 "%c", cells[i], (i + 1) % cols ? ' ' : '\n');
  }
  free(cells);
  return EXIT_SUCCESS;
}
