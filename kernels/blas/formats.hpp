// Kernels between a user's arrays and sorted rows. For set-up: they allocate, and may wait.
#pragma once

#include <memory>

#include "kernels/blas/recipe.hpp"

namespace sheaf::blas {

class Formats {
 public:
  virtual ~Formats() = default;

  /// Checks and sorts indices that are on the device, whose sizes are sound.
  virtual Mapped read(const Layout& layout, const Sizes& sizes, Indices major, Indices minor, Fill fill) = 0;
  /// Queues result = what `sources` takes from `given`, for so many entries.
  virtual void gather(const Sources& sources, Index entries, const Scalar* given, Scalar* result) = 0;
  /// Writes the arrays that are not null, on the device.
  virtual void write(const DeviceCsrView& matrix, const Layout& layout, MutableIndices major, MutableIndices minor,
                     Scalar* values) = 0;
};

std::unique_ptr<Formats> make_formats(Cpu, Device& device, int parts);
std::unique_ptr<Formats> make_formats(Gpu, Device& device, int parts);

}  // namespace sheaf::blas
