// A sparse matrix times a dense one, in both layouts.
#include <cmath>

#include "benchmarks/device_rows.hpp"
#include "benchmarks/problems.hpp"
#include "benchmarks/products/peers.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"
#include "kernels/backend/error.hpp"
#include "mpi/distributed_dense_product.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

/// A result Y is right if Y w = A (X w), for random weights w.
class DenseProductTrials {
 public:
  DenseProductTrials(Run& run, const std::string& name, Index columns)
      : run_(run), name_(name), rows_(run.matrices.get(name)), columns_(columns) {}

  /// The same numbers make another X in each order.
  void measure(DenseOrder order) {
    const bool by_rows = order == DenseOrder::row_major;
    product_ = {x_on_device_.data(),
                y_on_device_.data(),
                columns_,
                order,
                by_rows ? columns_ : rows_.own_columns,
                by_rows ? columns_ : rows_.local.rows()};
    expected_ = image_under(plain_.get(), weighted(x_));

    Case result{"A times " + std::to_string(columns_) + (by_rows ? " columns, row-major" : " columns, column-major"),
                name_, sum_over_ranks(rows_.local.rows()), sum_over_ranks(std::ssize(rows_.local.values))};
    if (run_.enters("sheaf")) {
      DistributedDenseProduct own(device(), world(), {.gpu_aware_mpi = plugin::gpu_aware_mpi()});
      own.assign(on_device_.view());
      result.measurements.push_back(measure_on_device("sheaf", [&] { own.multiply(product_); }));
      result.measurements.back().bytes = sum_over_ranks(Offset(own.device_bytes()));
    }
    if (!by_rows && run_.enters("aijsheaf", run_.host_peers))
      result.measurements.push_back(measure_petsc("sheaf, MatMatMult", make_matrix(rows_, MATAIJSHEAF).get()));
    if (run_.enters("cusparse")) add_vendor(result, by_rows ? std::array{2, 3} : std::array{1, 2});
    if (!by_rows && run_.enters("aij", run_.host_peers))
      result.measurements.push_back(measure_petsc("aij", plain_.get()));
    const double traffic = 12.0 * double(result.entries) + 8.0 * columns_ * double(result.rows + rows_.local.columns);
    add_with_floor(run_.report, std::move(result), traffic, traffic);
  }

 private:
  std::vector<Scalar> weighted(const std::vector<Scalar>& dense) const {
    std::vector<Scalar> sums(dense.size() / columns_);
    const Offset rows = std::ssize(sums);
    const bool by_rows = product_.order == DenseOrder::row_major;
    for (Offset i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns_; ++j) sums[i] += weights_[j] * dense[by_rows ? i * columns_ + j : j * rows + i];
    }
    return sums;
  }

  Measurement measure_on_device(const std::string& label, const std::function<void()>& multiply) {
    plugin::vector_kernels().combine(narrow(y_.size(), "dense entries"), y_on_device_.data(), {}, NAN);
    const double seconds = time_briefly(multiply);
    y_on_device_.download(y_.data());
    return {label, seconds, rounding_ratio(weighted(y_), expected_)};
  }

  void add_vendor(Case& result, std::array<int, 2> algorithms) {
    vendor::if_available([&] {
      for (const int algorithm : algorithms) {
        const std::string label = "cuSPARSE CSR algorithm " + std::to_string(algorithm);
        try {
          const std::function<void()> peer = vendor::dense_product(on_device_.view().owned, product_, algorithm);
          result.measurements.push_back(measure_on_device(label, peer));
        } catch (const std::runtime_error& error) {
          result.measurements.push_back({.implementation = label, .failure = error.what()});
        }
      }
    });
  }

  Measurement measure_petsc(const std::string& label, Mat matrix) {
    std::ranges::fill(y_, NAN);
    const Owned<Mat> x = make_dense(x_, columns_);
    const Owned<Mat> y = make_dense(y_, columns_);
    Mat into = y.get();
    const double seconds = time_few([&] { must(MatMatMult(matrix, x.get(), MAT_REUSE_MATRIX, PETSC_DEFAULT, &into)); });
    return {label, seconds, rounding_ratio(weighted(y_), expected_)};
  }

  Run& run_;
  std::string name_;
  Rows& rows_;
  Index columns_;
  Owned<Mat> plain_ = make_matrix(rows_, MATAIJ);
  DeviceRows on_device_{rows_};
  std::vector<Scalar> weights_ = problems::random_vector(columns_, 2);
  std::vector<Scalar> x_ = problems::random_vector(narrow(Offset{rows_.own_columns} * columns_, "dense entries"), 1,
                                                   Offset{rows_.first_column} * columns_);
  std::vector<Scalar> y_ = std::vector<Scalar>(std::size_t(rows_.local.rows()) * columns_);
  Array<Scalar> x_on_device_{device(), "x", x_};
  Array<Scalar> y_on_device_{device(), "y", y_.size()};
  DenseProduct product_;
  std::vector<Scalar> expected_;
};

}  // namespace

void measure_dense_product(Run& run, const std::string& name) {
  for (const Index columns : run.columns > 0 ? std::vector{run.columns} : std::vector{4, 32}) {
    DenseProductTrials trials(run, name, columns);
    for (const DenseOrder order : {DenseOrder::row_major, DenseOrder::column_major}) trials.measure(order);
  }
}

}  // namespace sheaf::bench
