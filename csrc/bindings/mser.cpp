#include "mser/mser.h"

#include "bindings/calls.h"
#include "common/error.h"

namespace fastmargin {
namespace {

using SettingsTuple = std::tuple<int64_t, int64_t, int64_t, float, float>;

constexpr char kTreeName[] = "fastmargin.component_tree";

mser::Settings settings_of(const SettingsTuple& values) {
  return std::apply([](auto... value) { return mser::Settings{value...}; }, values);
}

// The capsule that `make` returns lives in `held` until the kernel is done with it.
mser::MakeTable table_maker(const py::function& make, py::object& held) {
  return [&](int64_t regions) {
    const py::gil_scoped_acquire acquire;
    held = make(regions);
    return std::optional(output(held));
  };
}

}  // namespace

void define_mser(py::module_& m) {
  m.def(
      "mser",
      [](Capsule gray, bool dark, const SettingsTuple& settings, Capsule mask,
         const py::function& make_table, int threads, uintptr_t stream) {
        py::object table;
        without_gil(mser::find, input(gray), dark, settings_of(settings), output(mask),
                    table_maker(make_table, table), context(threads, stream));
      },
      "gray"_a, "dark"_a, "settings"_a, "mask"_a, "make_table"_a, "threads"_a, "stream"_a);

  m.def(
      "component_tree",
      [](Capsule gray, bool dark, int threads, uintptr_t stream) {
        auto tree = std::make_unique<mser::Tree>();
        without_gil(
            [&](const Array& image) {
              *tree = mser::build_tree(image, dark, context(threads, stream));
            },
            input(gray));
        return py::capsule(tree.release(), kTreeName,
                           [](void* done) { delete static_cast<mser::Tree*>(done); });
      },
      "gray"_a, "dark"_a, "threads"_a, "stream"_a);

  m.def(
      "tree_mser",
      [](Capsule tree, const SettingsTuple& settings, Capsule mask, const py::function& make_table,
         int threads, uintptr_t stream) {
        require(tree.name() == kTreeName, "tree must come from component_tree");
        py::object table;
        without_gil(mser::select, *tree.get_pointer<mser::Tree>(), settings_of(settings),
                    output(mask), table_maker(make_table, table), context(threads, stream));
      },
      "tree"_a, "settings"_a, "mask"_a, "make_table"_a, "threads"_a, "stream"_a);
}

}  // namespace fastmargin
