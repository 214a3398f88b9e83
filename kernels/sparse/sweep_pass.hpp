// One pass over a triangle of a SweepLayout, from which all sweeps are made.
#pragma once

#include <span>

#include "kernels/sparse/sweep_layout.hpp"

namespace sheaf {

/// The terms that a pass has, as bits.
namespace sweep_terms {

inline constexpr unsigned from_b = 1;
inline constexpr unsigned from_rest = 2;
inline constexpr unsigned keeps = 4;
inline constexpr unsigned divides = 8;
inline constexpr unsigned stores = 16;
inline constexpr unsigned gives_x = 32;
inline constexpr unsigned saves_b = 64;
inline constexpr unsigned saves_sum = 128;
inline constexpr unsigned saves_diagonal = 256;
inline constexpr unsigned saves = saves_b | saves_sum | saves_diagonal;
/// For a kernel that takes any terms.
inline constexpr unsigned any = ~0U;

}  // namespace sweep_terms

/// For each row of some colours, with s its product with z in the triangle, and D its diagonal:
///
///     value = keep z + weight D^-1 (start - s)        saved = b - s - D value
///
/// b and x are in the matrix's order, and the others are work vectors in the layout's.
struct SweepPass {
  Index first_colour = 0;
  Index end_colour = 0;
  bool upper = false;
  /// Whether a colour reads what the ones before it wrote. They ascend for the lower triangle, and else descend.
  bool is_ordered = false;
  /// Otherwise s is 0.
  bool has_sum = true;
  /// The start is b, the rest or 0. The value goes to `to` and x.
  unsigned terms = 0;
  Scalar keep = 0;
  Scalar weight = 1;
  const Scalar* b = nullptr;
  Scalar* z = nullptr;
  /// Read as the rest, and written with any saved terms.
  Scalar* saved = nullptr;
  Scalar* to = nullptr;
  Scalar* x = nullptr;
  /// In a paired layout: x also gets the other colour's rows, as partner_weight times these. A GPU that wrote every
  /// other entry in each of two passes would move all of x four times.
  const Scalar* partners = nullptr;
  Scalar partner_weight = 1;
  int columns = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;

  SHEAF_INLINE bool has(unsigned term) const { return (terms & term) != 0; }
  /// The colour that is k-th in its order.
  SHEAF_INLINE Index colour(Index k) const { return upper ? end_colour - 1 - k : first_colour + k; }
  SHEAF_INLINE Index colours() const { return end_colour - first_colour; }
};

/// Queues the passes, to the same effect as one after another.
void run_passes(Cpu, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes);
void run_passes(Gpu, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes);

/// For layouts whose diagonal blocks span lanes: value = keep to + weight B z, where B is the view's diagonal or its
/// inverses. It takes the colours, the outputs `to` and x, and the columns from the pass.
void multiply_diagonal(Cpu, Device& device, const SweepLayout& layout, const Scalar* blocks, const SweepPass& pass);
void multiply_diagonal(Gpu, Device& device, const SweepLayout& layout, const Scalar* blocks, const SweepPass& pass);

}  // namespace sheaf
