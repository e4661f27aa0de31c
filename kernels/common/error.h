#pragma once

#include <sstream>
#include <stdexcept>

namespace fastmargin {

// The caller's arguments break an operation's contract.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A GPU or an instruction set is missing, or has failed.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Error = InputError, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

}  // namespace fastmargin
