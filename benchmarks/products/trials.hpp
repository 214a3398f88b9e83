// Times and checks one product of sparse matrices, whoever makes it.
#pragma once

#include "benchmarks/device_rows.hpp"
#include "benchmarks/products/peers.hpp"
#include "benchmarks/suites.hpp"
#include "kernels/sparse/dense_product.hpp"

namespace sheaf::bench {

/// A times A, or with a prolongator the Galerkin product. A result is right if it has as many entries as the first one
/// measured, and takes a random vector to where PETSc's products with the factors do. All calls are collective.
class ProductTrials {
 public:
  /// The rows must outlive it. They change while it measures, and are then restored.
  ProductTrials(const std::string& name, Rows& matrix, Rows* prolongator = nullptr);

  /// Through the C++ interface, with the factors on the device.
  void measure_library(bool copies_to_host);
  /// Through MatMatMult() or MatPtAP().
  void measure_petsc(const std::string& label, MatType type);
  /// Only for A times A, on one rank.
  void measure_peer(const std::string& label, const SquaringPeer& peer);

  /// The first product, and then new values.
  void report(Report& report);

 private:
  struct Outcome {
    Offset entries;
    /// This rank's rows of the result times `x_`.
    std::vector<Scalar> image;
  };
  struct Contender {
    std::string label;
    bool uses_heap;
    std::function<void()> forget;
    std::function<void()> multiply;
    /// Empty if it cannot reuse a product.
    std::function<void()> renew;
    /// Doubles A's values, or halves them again.
    std::function<void()> change_values;
    std::function<Outcome()> outcome;
  };

  void measure(const Contender& contender);
  Measurement measure_renewal(const Contender& contender);
  double error_ratio(const Contender& contender, bool is_doubled);
  Outcome outcome_of(const DeviceRowBlockView& result);
  const Rows& last_factor() const { return prolongator_ != nullptr ? *prolongator_ : matrix_; }
  Owned<Mat> make_prolongator(MatType type) const;
  DeviceRows& matrix_on_device();

  Rows& matrix_;
  Rows* prolongator_;
  std::optional<DeviceRows> on_device_;
  std::vector<Scalar> x_;
  std::vector<Scalar> expected_;
  std::optional<Offset> entries_;
  Case first_;
  Case renewed_;
};

}  // namespace sheaf::bench
