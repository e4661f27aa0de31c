// Sends a checked operation to the back end for its device.
//
// <op>.cpp checks the arguments and fills an Op. <op>_cpu.cpp, compiled once per instruction set,
// specialises run_cpu<FASTMARGIN_TARGET>(Op), and <op>_cuda.cu specialises run_cuda(Op).
#pragma once

#include <string>
#include <vector>

#include "common/array.h"
#include "common/error.h"
#include "common/platform.h"

namespace fastmargin {

// The instruction sets that this build and processor can run, the best last.
std::vector<std::string> supported_isas();

// The one chosen by set_isa, else by the FASTMARGIN_ISA variable, else the best.
Isa active_isa();
void set_isa(const std::string& name);
const char* isa_name(Isa isa);

template <Isa kIsa, class Op>
void run_cpu(const Op& op, int threads);

template <class Op>
void run_cuda(const Op& op, Device device, void* stream);

template <class Op>
void dispatch_cpu(const Op& op, int threads) {
  switch (active_isa()) {
#ifdef FASTMARGIN_X86
    case Isa::kAvx512:
      return run_cpu<Isa::kAvx512>(op, threads);
    case Isa::kAvx2:
      return run_cpu<Isa::kAvx2>(op, threads);
#endif
    default:
      return run_cpu<Isa::kBaseline>(op, threads);
  }
}

template <class Op>
void dispatch(const Op& op, Device device, const Context& context) {
  if (device == kHost) return dispatch_cpu(op, context.threads);
#ifdef FASTMARGIN_WITH_CUDA
  run_cuda(op, device, context.stream);
#else
  fail<DeviceError>(
      "the array is on a GPU, but fastmargin was built without CUDA; reinstall it with nvcc on the "
      "PATH");
#endif
}

}  // namespace fastmargin
