#include "tests/library/direct_support.hpp"

#include <cstring>
#include <limits>

namespace sheaf {

void PrintTo(Storage storage, std::ostream* stream) {
  *stream << std::array{"Auto", "Dense", "Band", "Sparse"}[int(storage)];
}

void PrintTo(const DirectSettings& settings, std::ostream* stream) {
  PrintTo(settings.storage, stream);
  *stream << std::array{"Lu", "Cholesky", "Qr"}[int(settings.factorization)];
}

}  // namespace sheaf

namespace sheaf::test {

DirectSummary Direct::factor(const Csr& matrix) {
  rows_ = matrix.rows();
  const bool is_last = world().rank() == world().size() - 1;
  own_ = split_seed_ == on_last_rank ? std::pair{0, is_last ? rows_ : 0} : own_range(rows_, split_seed_);
  const auto [first, end] = own_;
  return solver.factor(split_rows(problems::rows_of(matrix, first, end), first, end - first));
}

Values Direct::solve(const Values& b, bool transposed, int columns) {
  constexpr Scalar guard = 77;
  const auto [first, end] = own_;
  const Index rows = end - first;
  const Offset b_leading = rows + 1;
  const Offset x_leading = rows + 3;
  Values padded(b_leading * columns, NAN);
  for (Offset column = 0; column < columns; ++column) {
    std::copy_n(b.begin() + column * rows_ + first, rows, padded.begin() + column * b_leading);
  }
  const Array<Scalar> device_b = on_device(padded);
  const Array<Scalar> device_x = on_device(Values(x_leading * columns, guard));
  solver.solve(device_b.data(), device_x.data(), transposed, columns, b_leading, x_leading);
  const Values after = device_b.to_host();
  EXPECT_EQ(std::memcmp(after.data(), padded.data(), device_b.bytes()), 0) << "the right-hand side changed";
  const Values own = device_x.to_host();
  Values x;
  for (auto column = own.begin(); column != own.end(); column += x_leading) {
    EXPECT_EQ(std::count(column + rows, column + x_leading, guard), x_leading - rows);
    for (const Scalar value : gather_all(Values(column, column + rows))) x.push_back(value);
  }
  return x;
}

std::vector<DirectReport> Direct::reports() const {
  std::vector<std::array<Offset, 6>> own;
  for (const DirectReport& report : solver.reports()) {
    own.push_back({report.first_row, report.rows, Offset(report.outcome), report.failed_step, Offset(report.storage),
                   report.redone});
  }
  std::vector<DirectReport> all;
  for (const auto& [first_row, rows, outcome, step, storage, redone] : gather_all(own)) {
    all.push_back({{first_row, rows}, DirectOutcome(outcome), Index(step), Storage(storage), redone != 0});
  }
  return all;
}

std::vector<Index> Direct::check(const Csr& matrix) {
  const DirectSummary summary = factor(matrix);
  const auto members = search_members(matrix);
  const std::vector<DirectReport> found = reports();
  EXPECT_EQ(summary.members, std::ssize(members));
  EXPECT_EQ(summary.dense + summary.band + summary.sparse, summary.members);
  EXPECT_EQ(summary.redone, std::ranges::count_if(found, &DirectReport::redone));
  EXPECT_EQ(found.size(), members.size());
  if (found.size() != members.size()) return {-1};

  std::vector<Index> failed;
  for (Index member = 0; member < std::ssize(members); ++member) {
    EXPECT_EQ(found[member].first_row, members[member].front());
    EXPECT_EQ(found[member].rows, std::ssize(members[member]));
    if (found[member].outcome != DirectOutcome::factored) failed.push_back(member);
  }
  EXPECT_EQ(summary.failed, std::ssize(failed));
  EXPECT_EQ(summary.first_failed_index, failed.empty() ? -1 : failed.front());
  EXPECT_EQ(summary.first_failed.first_row, failed.empty() ? -1 : members[failed.front()].front());

  const Values b = random_vector(matrix.rows(), 7);
  for (const bool transposed : {false, true}) {
    const Values x = solve(b, transposed);
    const Values ratios = residual_ratios(transposed ? transpose(matrix) : matrix, x, b, members);
    int faults = 0;
    for (Index member = 0; member < std::ssize(members) && faults < 5; ++member) {
      const bool is_right = found[member].outcome == DirectOutcome::factored
                                ? ratios[member] < threshold_for(found[member].storage)
                                : std::ranges::all_of(members[member], [&](Index row) { return std::isnan(x[row]); });
      EXPECT_TRUE(is_right) << "member " << member << " of " << members[member].size() << " rows has the ratio "
                            << ratios[member] << (transposed ? " when transposed" : "");
      faults += is_right ? 0 : 1;
    }
  }
  return failed;
}

Values residual_ratios(const CsrView& matrix, const Values& x, const Values& b,
                       const std::vector<std::vector<Index>>& members) {
  const Values product = reference_product(matrix, x);
  Values column_sums(matrix.rows);
  for (Index k = 0; k < matrix.entries(); ++k) column_sums[matrix.column_indices[k]] += std::fabs(matrix.values[k]);
  Values ratios;
  for (const std::vector<Index>& rows : members) {
    long double residual = 0;
    long double solution = 0;
    Scalar norm = 0;
    for (const Index row : rows) {
      residual += std::fabs(b[row] - product[row]);
      solution += std::fabs(x[row]);
      norm = std::max(norm, column_sums[row]);
    }
    ratios.push_back(Scalar(residual / (norm * solution * std::numeric_limits<Scalar>::epsilon())));
  }
  return ratios;
}

Csr band_matrix(Index rows, Index lower, Index upper, std::uint32_t seed) {
  std::mt19937 random(seed);
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = std::max(0, row - lower); column < std::min(rows, row + upper + 1); ++column) {
      matrix.add(column, 2 * problems::uniform(random()) - 1);
    }
    matrix.end_row();
  }
  return matrix;
}

Csr joined(const std::vector<Csr>& members) { return problems::block_diagonal(members, Index(members.size())); }

Csr scaled(Csr matrix, Scalar factor) {
  for (Scalar& value : matrix.values) value *= factor;
  return matrix;
}

std::vector<DirectSettings> every_method() {
  std::vector<DirectSettings> methods{{.factorization = Factorization::qr}};
  for (const Storage storage : all_storages) {
    methods.push_back({storage, Factorization::lu});
    methods.push_back({storage, Factorization::cholesky});
  }
  return methods;
}

}  // namespace sheaf::test
