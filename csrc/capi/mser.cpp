// The C interface of MSER.
#include "mser/mser.h"

#include "calls.h"

using namespace fastmargin;

struct fm_component_tree {
  mser::Tree tree;
};

namespace {

static_assert(int{FM_REGION_COLUMNS} == mser::kColumns &&
              sizeof(fm_region) == sizeof(int64_t[mser::kColumns]));

bool is_dark(int32_t polarity) {
  require(polarity == FM_BRIGHT || polarity == FM_DARK,
          "polarity must be FM_BRIGHT or FM_DARK, not ", polarity);
  return polarity == FM_DARK;
}

mser::Settings settings_of(const fm_mser_settings* pointer) {
  const fm_mser_settings& from = non_null("settings", pointer);
  return {from.delta, from.min_area, from.max_area, from.max_variation, from.min_diversity};
}

mser::MakeTable given_table(const fm_array* regions, int64_t* count) {
  return [table = optional_view("regions", regions),
          &written = non_null("count", count)](int64_t found) {
    written = found;
    return table;
  };
}

}  // namespace

fm_status fm_mser(const fm_array* gray, int32_t polarity, const fm_mser_settings* settings,
                  const fm_array* mask, const fm_array* regions, int64_t* count, int32_t threads,
                  void* stream) {
  return guarded([&] {
    mser::find(view("gray", gray), is_dark(polarity), settings_of(settings), view("mask", mask),
               given_table(regions, count), {threads, stream});
  });
}

fm_status fm_component_tree_build(const fm_array* gray, int32_t polarity, fm_component_tree** tree,
                                  int32_t threads, void* stream) {
  return guarded([&] {
    fm_component_tree*& built = non_null("tree", tree);
    built = new fm_component_tree{
        mser::build_tree(view("gray", gray), is_dark(polarity), {threads, stream})};
  });
}

fm_status fm_component_tree_mser(const fm_component_tree* tree, const fm_mser_settings* settings,
                                 const fm_array* mask, const fm_array* regions, int64_t* count,
                                 int32_t threads, void* stream) {
  return guarded([&] {
    mser::select(non_null("tree", tree).tree, settings_of(settings), view("mask", mask),
                 given_table(regions, count), {threads, stream});
  });
}

void fm_component_tree_free(fm_component_tree* tree) { delete tree; }
