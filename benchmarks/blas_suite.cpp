// The sparse BLAS by each of its methods, beside SparseMatrix. Each rank works on its own rows.
#include <algorithm>
#include <random>

#include "benchmarks/problems.hpp"
#include "benchmarks/repeat.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"
#include "kernels/blas/matrix.hpp"
#include "kernels/sparse/sparse_matrix.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

constexpr Offset endless = std::numeric_limits<Offset>::max();
constexpr blas::Form transposed{blas::Op::transpose};
constexpr blas::Form symmetric{blas::Op::none, blas::Structure::symmetric};

class BlasTrials {
 public:
  BlasTrials(Run& run, const std::string& name)
      : run_(run),
        name_(name),
        csr_(run.matrices.get(name).local),
        input_(problems::random_vector(2 * std::max(csr_.rows, csr_.columns), 1)),
        x_(device(), "x", input_),
        y_(device(), "y", input_.size()) {}

  void measure_products(const std::string& work, const blas::Form& form) {
    const std::vector<Scalar> expected = reference(form, 1);
    Case result = empty_case(work);
    blas::Matrix<Scalar> a = make(csr_.values);
    const auto multiply = [&] { a.multiply(form, 1, x_.data(), 0, y_.data()); };
    const auto inspect = [&](const std::string& label, blas::Operation operation) {
      a.expect(operation, form, endless);
      const auto forget = [&] {
        a.limit_memory(0);
        a.limit_memory(std::numeric_limits<std::size_t>::max());
      };
      const double seconds = time_few([&] { a.optimize(); }, forget);
      Measurement& own = time(result, label, expected, multiply);
      own.bytes = sum_over_ranks(Offset(a.bytes().matrix + a.bytes().optimized));
      own.figures = {{"optimize_seconds", "us to optimize", seconds, 1e6}};
    };
    const auto with_dot = [&] { a.multiply_dot(form, 1, x_.data(), 0, y_.data(), y_.data()); };
    const bool is_plain = form.op == blas::Op::none && form.structure == blas::Structure::general;
    if (is_plain || !device().is_gpu()) time(result, "sheaf, stored", expected, multiply);
    if (is_plain) time(result, "sheaf, stored, with a dot", expected, with_dot);
    if (!is_plain) inspect("sheaf, copy", blas::Operation::dense_product);
    inspect("sheaf", blas::Operation::vector_product);
    std::ranges::rotate(result.measurements, result.measurements.end() - 1);
    if (is_plain) {
      time(result, "sheaf, with a dot", expected, with_dot);
      add_peers(result, expected);
    }
    run_.report.add(std::move(result));
  }

  /// With the same values, as complex numbers.
  void measure_complex_product() {
    using Complex = std::complex<Scalar>;
    const blas::Matrix<Complex> a = make(std::vector<Complex>(csr_.values, csr_.values + csr_.entries()).data());
    Case result = empty_case("complex BLAS product");
    time(result, "sheaf", reference({}, 2),
         [&] { a.multiply(reinterpret_cast<Complex*>(x_.data()), reinterpret_cast<Complex*>(y_.data())); });
    run_.report.add(std::move(result));
  }

  void measure_creation() {
    const std::vector<Scalar> expected = reference({}, 1);
    Case result = empty_case("BLAS creation");
    std::optional<blas::Matrix<Scalar>> a;
    const auto measure = [&](const char* label, const blas::Layout& layout, const Index* major, const Index* minor,
                             const Scalar* values) {
      const double seconds =
          time_few([&] { a.emplace(device(), layout, sizes(), major, minor, values); }, [&] { a.reset(); });
      a->multiply(x_.data(), y_.data());
      result.measurements.push_back({label, seconds, error(expected), sum_over_ranks(Offset(a->bytes().matrix))});
    };
    const DeviceCsr resident(device(), csr_);
    const DeviceCsrView& view = resident.view();
    measure("sheaf", {.place = blas::Place::device}, view.row_starts, view.column_indices, view.values);
    measure("sheaf, host CSR", {}, csr_.row_starts, csr_.column_indices, csr_.values);
    std::vector<Index> rows(a->entries());
    std::vector<Index> columns(rows.size());
    std::vector<Scalar> values(rows.size());
    a->export_to({blas::Format::coo}, rows.data(), columns.data(), values.data());
    const auto shuffle = [](auto& array) { std::ranges::shuffle(array, std::mt19937(1)); };
    shuffle(rows);
    shuffle(columns);
    shuffle(values);
    measure("sheaf, shuffled host COO", {blas::Format::coo}, rows.data(), columns.data(), values.data());
    std::optional<SparseMatrix> sliced;
    result.measurements.push_back(
        {"SparseMatrix, host CSR", time_few([&] { sliced.emplace(device(), csr_); }, [&] { sliced.reset(); })});
    run_.report.add(std::move(result));
  }

 private:
  Case empty_case(const std::string& work) const {
    return {work, name_, sum_over_ranks(csr_.rows), sum_over_ranks(csr_.entries())};
  }
  blas::Sizes sizes() const { return {csr_.rows, csr_.columns, csr_.entries()}; }
  template <class T>
  blas::Matrix<T> make(const T* values) const {
    return {device(), {}, sizes(), csr_.row_starts, csr_.column_indices, values};
  }

  /// For vectors with so many parts to a number.
  std::vector<Scalar> reference(const blas::Form& form, Offset parts) const {
    const bool is_turned = form.op == blas::Op::transpose;
    const bool is_symmetric = form.structure == blas::Structure::symmetric;
    std::vector<Scalar> y(parts * (is_turned ? csr_.columns : csr_.rows));
    const auto add = [&](Index to, Scalar value, Index from) {
      for (Offset part = 0; part < parts; ++part) y[parts * to + part] += value * input_[parts * from + part];
    };
    for (Index row = 0; row < csr_.rows; ++row) {
      for (Index k = csr_.row_starts[row]; k < csr_.row_starts[row + 1]; ++k) {
        const Index column = csr_.column_indices[k];
        if (is_symmetric ? column <= row : !is_turned) add(row, csr_.values[k], column);
        if (is_symmetric ? column < row : is_turned) add(column, csr_.values[k], row);
      }
    }
    return y;
  }

  double error(const std::vector<Scalar>& expected) const {
    const std::vector<Scalar> y = y_.to_host();
    return rounding_ratio(std::span(y).first(expected.size()), expected);
  }

  Measurement& time(Case& result, const std::string& label, const std::vector<Scalar>& expected,
                    const std::function<void()>& work) {
    wipe(device(), y_);
    const double seconds = time_repeatedly(work);
    return result.measurements.emplace_back(Measurement{label, seconds, error(expected)});
  }

  void add_peers(Case& result, const std::vector<Scalar>& expected) {
    const SparseMatrix sliced(device(), csr_);
    time(result, "SparseMatrix", expected, [&] { sliced.multiply(x_.data(), y_.data()); });
    const DeviceCsr resident(device(), csr_);
    DenseMultiplier multiplier(device());
    time(result, "DenseMultiplier", expected, [&] { multiplier.multiply(resident, {x_.data(), y_.data()}); });
    vendor::if_available([&] {
      const vendor::Peer peer = vendor::product(csr_, {input_.begin(), input_.begin() + csr_.columns}, 1);
      const double seconds = time_repeatedly(peer.run);
      result.measurements.push_back(
          {"cuSPARSE CSR algorithm 1", seconds, rounding_ratio(peer.result(), expected), peer.bytes});
    });
  }

  Run& run_;
  std::string name_;
  CsrView csr_;
  std::vector<Scalar> input_;
  Array<Scalar> x_;
  Array<Scalar> y_;
};

}  // namespace

void measure_blas(Run& run, const std::string& name) {
  BlasTrials trials(run, name);
  trials.measure_products("BLAS product", {});
  trials.measure_products("transposed BLAS product", transposed);
  const Csr& rows = run.matrices.get(name).local;
  if (rank_count() == 1 && rows.rows() == rows.columns) trials.measure_products("symmetric BLAS product", symmetric);
  trials.measure_complex_product();
  trials.measure_creation();
}

}  // namespace sheaf::bench
