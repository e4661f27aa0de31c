/* For tests of the C interface. */
#pragma once

#include <fastmargin.h>
#include <string.h>

#include "check.h"

#define FAILS(call, status, words) CHECK((call) == (status) && strstr(fm_last_error(), words))
#define REFUSED(call, words) FAILS(call, FM_INPUT_ERROR, words)
#define HOLDS(array, type, ...)                           \
  CHECK(sizeof(array) == sizeof((type[]){__VA_ARGS__}) && \
        memcmp(array, (type[]){__VA_ARGS__}, sizeof(array)) == 0)

/* A dense host array, with its sizes listed. */
#define ARRAY(values, type, ...)                                          \
  ((fm_array){.data = (values),                                           \
              .dtype = (type),                                            \
              .ndim = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
              .shape = {__VA_ARGS__}})
