// Kernels that write out a form of the sorted rows, or reach single entries. Most allocate, and may wait.
#pragma once

#include <memory>

#include "kernels/blas/recipe.hpp"

namespace sheaf::blas {

enum class DiagonalUpdate { set, add };

class Forms {
 public:
  virtual ~Forms() = default;

  /// Among its items, ~k is the mirror image of entry k, and Band::far is 1. A whole transpose has only plain places.
  virtual Mapped expand(const DeviceCsrView& stored, const Recipe& recipe) = 0;
  /// Queues the values of what expand() gave.
  virtual void fill(const Mapped& expanded, const Recipe& recipe, const Scalar* stored, Scalar* result) = 0;

  /// The place of an entry, or -1.
  virtual Index find(const DeviceCsrView& matrix, Index row, Index column) = 0;
  /// The first row that stores no diagonal entry, or -1.
  virtual Index find_missing_diagonal(const DeviceCsrView& matrix) = 0;
  virtual void get_diagonal(const DeviceCsrView& matrix, Scalar* diagonal) = 0;
  /// With alpha times `diagonal`, or alpha if that is null. None may be missing.
  virtual void update_diagonal(const DeviceCsrView& pattern, Scalar* values, DiagonalUpdate update, Number alpha,
                               const Scalar* diagonal) = 0;

  // Complex matrices as real ones.

  /// Replaces each a + bi by the first `height` rows of [a b; -b a]. So a product of heights 1 and 2 has height 1.
  virtual DeviceCsr real_form(const DeviceCsrView& matrix, int height) = 0;
  /// The pattern that a real form of height 1 stands for. The two have the same array of values.
  virtual DeviceCsr complex_pattern(const DeviceCsrView& real) = 0;
  /// Replaces a square A by the conjugate of W A, where W inverts its diagonal. The real form of height 2 is then a
  /// triangle if A is, and acts as W A. Returns the first row for which that fails, or -1.
  virtual Index make_unit(const DeviceCsrView& pattern, Scalar* values, Scalar* weights) = 0;
};

std::unique_ptr<Forms> make_forms(Cpu, Device& device, int parts);
std::unique_ptr<Forms> make_forms(Gpu, Device& device, int parts);

}  // namespace sheaf::blas
