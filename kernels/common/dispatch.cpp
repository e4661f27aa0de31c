#include "common/dispatch.h"

#include <atomic>
#include <cstdlib>

namespace fastmargin {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};  // in the order of Isa
constexpr int kUnset = -1;
std::atomic<int> chosen{kUnset};

}  // namespace

std::vector<std::string> supported_isas() {
  return {kNames, kNames + static_cast<int>(best_isa()) + 1};
}

const char* isa_name(Isa isa) { return kNames[static_cast<int>(isa)]; }

void set_isa(const std::string& name) {
  std::string choices;
  for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
    if (name == kNames[isa]) return chosen.store(isa);
    choices += std::string(isa ? ", " : "") + kNames[isa];
  }
  fail<DeviceError>("the instruction set '", name,
                    "' is not available here; FASTMARGIN_ISA may be ", choices);
}

Isa active_isa() {
  if (chosen == kUnset) {
    const char* name = std::getenv("FASTMARGIN_ISA");
    set_isa(name && *name ? name : isa_name(best_isa()));
  }
  return static_cast<Isa>(chosen.load());
}

}  // namespace fastmargin
