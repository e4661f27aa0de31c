// Maximally stable extremal regions, as docs/api.md defines them.
//
// Unlike the other operations, these wait for their stream: the number of regions sizes an output.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/array.h"
#include "mser/mser_math.h"

namespace fastmargin::mser {

struct Settings {
  int64_t delta;               // 0 to 255
  int64_t min_area, max_area;  // px, both included
  float max_variation, min_diversity;
};

// Immutable, so any number of threads may select from one.
struct Tree {
  Gray gray;
  Device device;
  std::shared_ptr<const Node[]> nodes;
  int64_t node_count;
  std::shared_ptr<const uint8_t[]> pixels;  // on the host, the copy that `gray` views
};

// Called once, on the caller's thread, with the number of regions. Gives a dense int64 table of at
// least as many rows by kColumns on the image's device, or nothing if only the mask is wanted.
using MakeTable = std::function<std::optional<Array>(int64_t regions)>;

// `gray` is uint8, H x W or N x H x W, of any strides, with under 2^32 - 1 pixels. The tree does
// not refer to it afterwards.
Tree build_tree(const Array& gray, bool dark, const Context& context);

// `mask` is dense and bool, of the image's shape. Rows are in the order of their seeds.
void select(const Tree& tree, const Settings& settings, const Array& mask,
            const MakeTable& make_table, const Context& context);

// Both steps, with no copy of the image and only the nodes that these settings can need.
void find(const Array& gray, bool dark, const Settings& settings, const Array& mask,
          const MakeTable& make_table, const Context& context);

struct BuildOp {
  Tree* tree;           // has its image and device, and gets its nodes
  uint32_t least_area;  // smaller components may be left out
};

struct SelectOp {
  const Tree* tree;
  Rule rule;
  uint8_t* mask;
  std::function<int64_t*(int64_t regions)> make_table;  // may give null
};

}  // namespace fastmargin::mser
