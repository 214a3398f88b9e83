// Turns the status of a CUDA, cuBLAS or cuSPARSE call into an exception.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>

namespace sheaf::bench::vendor {

inline void check(int status, std::source_location where = std::source_location::current()) {
  if (status != 0) throw std::runtime_error("CUDA status " + std::to_string(status) + " in " + where.function_name());
}

}  // namespace sheaf::bench::vendor
