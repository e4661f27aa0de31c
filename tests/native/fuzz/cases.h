// How an op describes its seeded calls. main.cpp lays their arrays out, spoils some, and runs them.
#pragma once

#include <fastmargin.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <vector>

namespace fuzz {

using Bytes = std::vector<uint8_t>;
using Shape = std::vector<int64_t>;

inline std::mt19937_64 engine;
inline bool careless;  // this case's caller may get anything wrong
inline int64_t found;  // what an op's calls have found, since blank results would agree too

inline int64_t between(int64_t low, int64_t high) { return low + engine() % (high - low + 1); }
inline bool one_in(int64_t count) { return between(1, count) == 1; }

template <class T>
T one_of(std::initializer_list<T> values) {
  return values.begin()[between(0, values.size() - 1)];
}

// A parameter: `usual`, or at times an extreme.
template <class T>
T mostly(T usual) {
  using Limits = std::numeric_limits<T>;
  if (!careless || !one_in(8)) return usual;
  if constexpr (Limits::is_integer) {
    return static_cast<T>(one_of<int64_t>({0, 1, -1, 2, 255, 256, 65536, 1 << 24, (1 << 24) + 1,
                                           INT32_MAX, 1LL << 32, Limits::max(), Limits::min()}));
  } else {
    return one_of<T>({0, 1, -1, 0.5, 0.1f, 1e-3f, 4, 1e4, 1e35f, Limits::denorm_min(),
                      Limits::max(), INFINITY, -INFINITY, NAN});
  }
}

enum Role {
  kStrided,  // an input of any layout
  kDense,    // an input that must be dense
  kPointer,  // a host input that C passes without a description
  kOutput,   // written whole
  kTotals,   // an output whose first values matter
  kScratch   // an output whose values do not
};

int64_t item_size(int32_t dtype);

struct Argument {
  Role role;
  int32_t dtype;
  Shape shape;   // with no axes, the argument is NULL
  Bytes values;  // row-major; zeros to begin with

  Argument(Role, int32_t dtype, Shape);
  Argument randomised() const;
  int64_t size() const { return values.size() / item_size(dtype); }
  void set(int64_t index, double value);  // of a float, or saturating of an unsigned type
};

using Arrays = std::vector<const fm_array*>;

struct Case {
  std::vector<Argument> arguments;
  std::function<fm_status(const Arrays&, int threads)> call;
};

// Defining one of these adds an op to the test.
struct Op {
  enum Devices { kHostAndCuda, kHostOnly };

  const char* name;
  int cases;
  Case (*make)();
  Devices devices;
  int64_t least_found;

  Op(const char* name, int cases, Case (*make)(), Devices = kHostAndCuda, int64_t least_found = 0);
};

}  // namespace fuzz
