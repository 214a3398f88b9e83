// The smoothers of a level: the weights of a polynomial, or one of Sheaf's other preconditioners.
#pragma once

#include "solvers/amg_solver.hpp"

namespace sheaf::amg {

inline constexpr int max_smoothing_steps = 8;

constexpr bool is_polynomial(AmgSmoother smoother) {
  return smoother == AmgSmoother::chebyshev || smoother == AmgSmoother::l1_jacobi;
}

/// The weights w of the steps x += w (b - A x), for a matrix with a unit diagonal. `skewness` is the square of the
/// largest imaginary part of an eigenvalue.
std::vector<Scalar> chebyshev_weights(int degree, Scalar spectral_radius, Scalar skewness);

/// An approximate inverse that is symmetric if the matrix is. It serves one pattern. Everything but the const calls is
/// collective.
class Sweeps {
 public:
  virtual ~Sweeps() = default;
  /// Returns the lowest global row at which it has failed, or -1.
  virtual Offset set_values(const Level& level) = 0;
  virtual void apply(const Scalar* b, Scalar* x, bool transposed) = 0;
  virtual bool is_recordable() const = 0;
  virtual std::size_t device_bytes() const = 0;
};

/// Collective. For a smoother that is not polynomial.
std::unique_ptr<Sweeps> make_sweeps(Device& device, const Communicator& ranks, const AmgSettings& settings);

}  // namespace sheaf::amg
