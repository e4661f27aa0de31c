#include "mser/mser.h"

#include <algorithm>

#include "common/dispatch.h"
#include "common/grid.h"

namespace fastmargin::mser {
namespace {

Gray checked_gray(const Array& array, bool dark) {
  require(array.dtype == DType::kUInt8, "the image must be uint8, not ", dtype_name(array.dtype));
  if (array.ndim != 2 && array.ndim != 3) {
    fail("the image must be H x W or N x H x W, not ", shape_text(array));
  }
  const int rows = array.ndim - 2;
  Gray gray{};
  gray.data = static_cast<const uint8_t*>(array.data);
  gray.batched = array.ndim == 3;
  gray.images = gray.batched ? array.shape[0] : 1;
  gray.height = array.shape[rows];
  gray.width = array.shape[rows + 1];
  gray.image_stride = array.strides[0];
  gray.row_stride = array.strides[rows];
  gray.column_stride = array.strides[rows + 1];
  gray.flip = dark ? 255 : 0;
  if (std::min(gray.height, gray.width) < 1 || std::max(gray.height, gray.width) > kMaxSide) {
    fail("the image's sides must be 1 to ", kMaxSide, " px, not ", shape_text(array));
  }
  if (std::max(gray.image_pixels(), gray.pixels()) >= kNone) {
    fail("one call takes at most ", kNone - 1, " px, not ", shape_text(array));
  }
  return gray;
}

Rule checked_rule(const Settings& settings, const Gray& gray) {
  require(settings.delta >= 0 && settings.delta <= 255, "delta must be 0 to 255, not ",
          settings.delta);
  require(settings.min_area >= 0 && settings.min_area <= settings.max_area,
          "min_area must be from 0 to max_area, which is ", settings.max_area, ", not ",
          settings.min_area);
  require(settings.max_variation > 0, "max_variation must be above 0, not ",
          settings.max_variation);
  // At 1 the rule would drop every region, whereas VLFeat turns it off.
  require(settings.min_diversity >= 0 && settings.min_diversity < 1,
          "min_diversity must be at least 0 and below 1, not ", settings.min_diversity);
  Rule rule{};
  rule.delta = static_cast<int>(settings.delta);
  rule.image_area = static_cast<uint32_t>(gray.image_pixels());
  rule.min_area = static_cast<uint32_t>(std::clamp<int64_t>(settings.min_area, 1, rule.image_area));
  rule.max_area = static_cast<uint32_t>(std::min<int64_t>(settings.max_area, rule.image_area - 1));
  rule.max_variation = settings.max_variation;
  rule.min_diversity = settings.min_diversity;

  const double reach = std::min<int64_t>(rule.max_area, std::max(gray.height, gray.width));
  require(rule.max_area * reach * reach < 0x1p63, "max_area is too large for so long an image: ",
          "the moments of such a region would overflow");
  return rule;
}

// A component below min_area matters only by removing a parent that fits the rule, for which its
// variation must be under max_variation. The 0.999 covers float32's rounding.
uint32_t least_area(const Rule& rule) {
  return static_cast<uint32_t>(0.999 * rule.min_area / (1.0 + rule.max_variation)) + 1;
}

// `source` is the caller's image, if the tree still refers to it.
SelectOp checked_selection(const Tree& tree, const std::optional<Array>& source,
                           const Settings& settings, const Array& mask,
                           const MakeTable& make_table) {
  const Gray& gray = tree.gray;
  if (gray.batched) {
    require_dense("mask", mask, {gray.images, gray.height, gray.width}, DType::kBool, tree.device);
  } else {
    require_dense("mask", mask, {gray.height, gray.width}, DType::kBool, tree.device);
  }
  require_apart({mask}, {source});
  const auto make_checked_table = [&, source](int64_t regions) -> int64_t* {
    const std::optional<Array> table = make_table(regions);
    if (!table) return nullptr;
    require_dense("regions", *table, {table->shape[0], kColumns}, DType::kInt64, tree.device);
    require(table->shape[0] >= regions, "regions needs ", regions, " rows, not ", table->shape[0]);
    require_apart({mask, table}, {source});
    return static_cast<int64_t*>(table->data);
  };
  return {&tree, checked_rule(settings, gray), static_cast<uint8_t*>(mask.data),
          make_checked_table};
}

void keep_pixels(Tree& tree) {
  Gray& gray = tree.gray;
  const std::shared_ptr<uint8_t[]> pixels(new uint8_t[gray.pixels()]);
  for (int64_t line = 0; line < gray.images * gray.height; ++line) {
    gray.read_row({line / gray.height, line % gray.height, 0}, gray.width, 0,
                  pixels.get() + line * gray.width);
  }
  tree.pixels = pixels;
  gray.data = pixels.get();
  gray.image_stride = gray.image_pixels();
  gray.row_stride = gray.width;
  gray.column_stride = 1;
}

}  // namespace

Tree build_tree(const Array& gray, bool dark, const Context& context) {
  Tree tree{checked_gray(gray, dark), gray.device, nullptr, 0, nullptr};
  if (tree.device == kHost) keep_pixels(tree);
  dispatch(BuildOp{&tree, 1}, tree.device, context);
  return tree;
}

void select(const Tree& tree, const Settings& settings, const Array& mask,
            const MakeTable& make_table, const Context& context) {
  dispatch(checked_selection(tree, std::nullopt, settings, mask, make_table), tree.device, context);
}

void find(const Array& gray, bool dark, const Settings& settings, const Array& mask,
          const MakeTable& make_table, const Context& context) {
  Tree tree{checked_gray(gray, dark), gray.device, nullptr, 0, nullptr};
  const SelectOp selection = checked_selection(tree, gray, settings, mask, make_table);
  dispatch(BuildOp{&tree, least_area(selection.rule)}, tree.device, context);
  dispatch(selection, tree.device, context);
}

}  // namespace fastmargin::mser
