// Calls every op with seeded shapes, layouts, types and parameters, on each instruction set and
// through its CUDA code executed on the host. A call must either give the bytes that dense copies
// give on one baseline thread, or be refused with a message, having changed nothing. Buffers have
// no slack, so the address sanitizer sees any stray access. The Python tests establish that the
// bytes are right.
//
// FASTMARGIN_FUZZ_ROUNDS=N runs N times as many cases.
#include <algorithm>
#include <cstdio>
#include <numeric>

#include "cases.h"
#include "common/dispatch.h"
#include "common/launch.cuh"

namespace fuzz {
namespace {

std::vector<const Op*>& ops() {
  static std::vector<const Op*> all;
  return all;
}

int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

bool is_output(const Argument& argument) { return argument.role >= kOutput; }

// An argument in memory of its own, which ends where its elements do.
struct Placed {
  fm_array view{};
  Bytes memory;
  int64_t first = 0;  // of element zero
  bool aligned = true, dense;

  Placed(const Argument& argument, bool keep_dense) : dense(keep_dense) {
    const int64_t item = item_size(view.dtype = argument.dtype);
    view.ndim = static_cast<int32_t>(argument.shape.size());
    std::copy(argument.shape.begin(), argument.shape.end(), view.shape);
    memory = argument.values;
    if ((dense |= memory.empty() || view.ndim == 0)) return;

    std::vector<int> inner_first(view.ndim);
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    if (one_in(3)) std::shuffle(inner_first.begin(), inner_first.end(), engine);
    aligned = item == 1 || !one_in(6);
    int64_t step = one_in(12) ? 2 * item : item, size = item + (first = !aligned);
    for (const int axis : inner_first) {
      const bool repeats = !is_output(argument) && one_in(20);  // broadcast, or a sliding window
      const int64_t stride = repeats ? item * between(axis == 0, 1) : step;
      const int64_t reach = stride * (view.shape[axis] - 1);
      const bool reversed = one_in(6);
      view.strides[axis] = reversed ? -stride : stride;
      first += reversed * reach;
      size += reach;
      step = step * view.shape[axis] + (one_in(4) ? (aligned ? item : 1) * between(1, 2) : 0);
    }
    memory = Bytes(size);
    each([&](int64_t from, int64_t to) { std::memcpy(&memory[to], &argument.values[from], item); });
  }

  // Calls visit with each element's offsets among row-major values and in memory.
  template <class Visit>
  void each(const Visit& visit) const {
    int64_t n[FM_MAX_DIMS], offset = 0;
    for (int axis = 0; axis < FM_MAX_DIMS; ++axis)
      n[axis] = axis < view.ndim ? view.shape[axis] : 1;
    const int64_t item = item_size(view.dtype), *s = view.strides;
    for (int64_t i = 0; i < n[0]; ++i)
      for (int64_t j = 0; j < n[1]; ++j)
        for (int64_t k = 0; k < n[2]; ++k)
          for (int64_t l = 0; l < n[3]; ++l, offset += item)
            visit(offset, first + i * s[0] + j * s[1] + k * s[2] + l * s[3]);
  }

  Bytes values() const {
    if (dense) return memory;
    const int64_t item = item_size(view.dtype);
    Bytes all(item * count_of({view.shape, view.shape + view.ndim}));
    each([&](int64_t to, int64_t from) { std::memcpy(&all[to], &memory[from], item); });
    return all;
  }
};

// An honest array, of another type or shape than the op expects.
void misshape(Argument& argument) {
  Shape shape = argument.shape;
  int64_t& size = shape[between(0, shape.size() - 1)];
  const int way = static_cast<int>(between(0, 3));
  if (way == 0) size = one_of<int64_t>({0, 1, size + 1, std::abs(size - 1)});
  if (way == 1 && shape.size() > 1) shape.pop_back();
  if (way == 2 && shape.size() < FM_MAX_DIMS) shape.insert(shape.begin(), 1);
  const auto dtype = static_cast<int32_t>(way == 3 ? between(FM_BOOL, FM_FLOAT64) : argument.dtype);
  argument = Argument(argument.role, dtype, shape);
  if (!is_output(argument)) argument = argument.randomised();
}

// A description that no array could have.
void garble(fm_array& view) {
  switch (between(0, 5)) {
    case 0:
      view.shape[between(0, view.ndim - 1)] =
          one_of<int64_t>({-1, INT64_MIN, INT64_MAX, 1LL << 61});
      break;
    case 1:
      view.ndim = FM_MAX_DIMS;
      std::fill_n(view.shape, FM_MAX_DIMS, 1 << 16);  // their product wraps to zero
      break;
    case 2:
      view.shape[0] = std::max<int64_t>(view.shape[0], 2);
      view.strides[0] = one_of<int64_t>({INT64_MIN, INT64_MAX, 1LL << 62});
      break;
    case 3:
      view.ndim = one_of({0, -1, FM_MAX_DIMS + 1});
      break;
    case 4:
      view.dtype = one_of({0, -1, 99});
      break;
    default:
      view.data = nullptr;
  }
}

struct Outcome {
  fm_status status;
  std::vector<Bytes> outputs;
};

// Gives null, or what is wrong. With `spoil`, one description is garbled or one output is put on
// top of another array, and the call must be refused.
const char* call(const Case& test, std::vector<Placed> placed, int32_t memory, int threads,
                 bool spoil, Outcome& outcome) {
  std::vector<fm_array> views;
  std::vector<size_t> filled;
  for (size_t i = 0; i < placed.size(); ++i) {
    const Role role = test.arguments[i].role;
    Bytes& bytes = placed[i].memory;
    if (role == kOutput || role == kScratch)
      std::fill(bytes.begin(), bytes.end(), static_cast<uint8_t>(between(2, 255)));
    fm_array& view = views.emplace_back(placed[i].view);
    view.data = bytes.data() + placed[i].first;
    view.memory = role == kPointer ? FM_HOST : memory;
    if (view.ndim && !bytes.empty()) filled.push_back(i);
  }
  Arrays arrays;
  for (const fm_array& view : views) arrays.push_back(view.ndim ? &view : nullptr);
  if ((spoil &= filled.size() >= 2)) {
    std::shuffle(filled.begin(), filled.end(), engine);
    const Argument& victim = test.arguments[filled[0]];
    if (is_output(victim) && one_in(2)) {
      views[filled[0]].data = views[filled[1]].data;
    } else if ((spoil = victim.role != kPointer)) {
      garble(views[filled[0]]);
    }
  }

  const std::vector<Placed> before = placed;
  outcome = {test.call(arrays, threads), {}};
  const bool done = outcome.status == FM_OK;
  if (!done && outcome.status != FM_INPUT_ERROR) return "it failed";
  if (!done && std::strlen(fm_last_error()) < 10) return "it was refused without a reason";
  if (done && spoil) return "it took an impossible or overlapping array";
  for (size_t i = 0; i < placed.size(); ++i) {
    const Argument& argument = test.arguments[i];
    if (!done || !is_output(argument)) {
      if (placed[i].memory != before[i].memory) return "it changed an input, or was refused late";
    } else if (argument.role != kScratch && arrays[i]) {
      Bytes& values = outcome.outputs.emplace_back(placed[i].values());
      // A NaN's sign and payload depend on the order of an addition's operands.
      auto* floats = reinterpret_cast<float*>(values.data());
      const size_t count = argument.dtype == FM_FLOAT32 ? values.size() / sizeof(float) : 0;
      std::replace_if(floats, floats + count, [](float value) { return value != value; }, NAN);
    }
  }
  return nullptr;
}

const char* check(const Op& op, int64_t& accepted) {
  careless = one_in(2);
  fastmargin::cuda::host_threads = static_cast<int>(between(1, 3));
  Case test = op.make();
  std::vector<Placed> placed, copies;
  bool unfit = false, aligned = true;
  for (Argument& argument : test.arguments) {
    const bool open = careless && !argument.shape.empty() && argument.role != kPointer;
    if (open && one_in(16)) misshape(argument);
    const bool strided = argument.role == kStrided, stray = open && !strided && one_in(16);
    const Placed& laid = placed.emplace_back(argument, !(strided || stray) || one_in(5));
    unfit |= stray;
    aligned &= laid.aligned;
    argument.values = laid.values();  // elements that share memory now agree
    copies.emplace_back(argument, true);
  }

  Outcome expected, outcome;
  fastmargin::set_isa("baseline");
  if (const char* wrong = call(test, copies, FM_HOST, 1, false, expected)) return wrong;
  accepted += expected.status == FM_OK;
  if (!careless && expected.status != FM_OK) return "a careful call was refused";

  std::vector<std::string> back_ends = fastmargin::supported_isas();
  if (op.devices == Op::kHostAndCuda) back_ends.push_back("cuda");
  for (const std::string& name : back_ends) {
    const bool cuda = name == "cuda", spoil = careless && one_in(8);
    if (!cuda) fastmargin::set_isa(name);
    const int threads = static_cast<int>(between(0, 5));
    if (const char* wrong = call(test, placed, cuda ? FM_CUDA : FM_HOST, threads, spoil, outcome)) {
      return wrong;
    }
    // Only a GPU needs aligned inputs and a workspace.
    if (outcome.status != FM_OK && (spoil || unfit || (cuda && (careless || !aligned)))) continue;
    if (outcome.status != expected.status) return "only some back ends or layouts refuse it";
    if (outcome.outputs != expected.outputs) return "back ends or layouts give different bytes";
  }
  return nullptr;
}

template <class T>
void put(Bytes& values, int64_t index, T value) {
  std::memcpy(&values[index * sizeof value], &value, sizeof value);
}

}  // namespace

int64_t item_size(int32_t dtype) {
  constexpr int64_t kSizes[] = {1, 1, 2, 8, 2, 2, 4, 8};
  return kSizes[dtype - FM_BOOL];
}

Argument::Argument(Role its_role, int32_t its_dtype, Shape its_shape)
    : role(its_role),
      dtype(its_dtype),
      shape(its_shape),
      values(count_of(shape) * item_size(dtype)) {}

Argument Argument::randomised() const {
  Argument noise = *this;
  for (size_t i = 0; i < values.size(); i += 8) {
    const uint64_t word = engine();
    std::memcpy(&noise.values[i], &word, std::min<size_t>(8, values.size() - i));
  }
  return noise;
}

void Argument::set(int64_t index, double value) {
  if (dtype == FM_FLOAT64) put(values, index, value);
  if (dtype == FM_FLOAT32) put(values, index, static_cast<float>(value));
  if (dtype == FM_UINT16) put<uint16_t>(values, index, std::fmin(std::fmax(value, 0), 65535));
  if (dtype == FM_UINT8) put<uint8_t>(values, index, std::fmin(std::fmax(value, 0), 255));
}

Op::Op(const char* its_name, int its_cases, Case (*its_make)(), Devices where, int64_t least)
    : name(its_name), cases(its_cases), make(its_make), devices(where), least_found(least) {
  ops().push_back(this);
}

}  // namespace fuzz

int main() {
  using namespace fuzz;
  const char* rounds = std::getenv("FASTMARGIN_FUZZ_ROUNDS");
  bool failed = false;
  for (const Op* op : ops()) {
    const int64_t cases = int64_t{op->cases} * (rounds ? std::max(1, std::atoi(rounds)) : 1);
    int64_t accepted = found = 0;
    for (int64_t i = 0; i < cases; ++i) {
      engine.seed(i);
      const char* wrong = check(*op, accepted);
      if (wrong) std::printf("%s, case %ld: %s. %s\n", op->name, long(i), wrong, fm_last_error());
      failed |= wrong != nullptr;
    }
    std::printf("%s: %ld cases, %ld refused, %ld found\n", op->name, long(cases),
                long(cases - accepted), long(found));
    std::fflush(stdout);
    failed |= accepted == cases || found < op->least_found;
  }
  return failed;
}
