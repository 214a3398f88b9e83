// The one exception type that the library throws, and checked narrowing.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/backend/types.hpp"

namespace sheaf {

class Error : public std::runtime_error {
 public:
  enum class Cause { bad_input, unsupported, out_of_memory, device };
  Error(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

[[noreturn]] inline void reject(const std::string& why) { throw Error(Error::Cause::bad_input, why); }

/// Converts a count of `what` to Index, or throws.
template <class Integer>
Index narrow(Integer count, const char* what) {
  if (!std::in_range<Index>(count)) {
    throw Error(Error::Cause::unsupported, std::to_string(count) + " " + what + " on one rank exceed 32-bit indices");
  }
  return static_cast<Index>(count);
}

}  // namespace sheaf
