#include "benchmarks/repeated_batch.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace sheaf::bench {

Offset RepeatedBatch::rows() const {
  Offset total = 0;
  for (const Index kind : order) total += kinds[kind].rows();
  return total;
}

Offset RepeatedBatch::entries() const {
  Offset total = 0;
  for (const Index kind : order) total += std::ssize(kinds[kind].values);
  return total;
}

std::vector<Scalar> RepeatedBatch::right_hand_side(int column) const {
  std::vector<std::vector<Scalar>> varied = sides;
  for (std::vector<Scalar>& side : varied) {
    for (std::size_t i = 0; column > 0 && i < side.size(); ++i)
      side[i] *= 0.5 + problems::uniform(std::uint64_t(column) << 32 | i);
  }
  std::vector<Scalar> b;
  b.reserve(rows());
  for (const Index kind : order) b.insert(b.end(), varied[kind].begin(), varied[kind].end());
  return b;
}

void RepeatedBatch::for_each_run(const std::function<void(Index, const Csr&)>& add) const {
  std::vector<const Csr*> pattern;
  for (const Csr& kind : kinds) {
    pattern.push_back(&*std::ranges::find_if(kinds, [&](const Csr& other) {
      return other.row_starts == kind.row_starts && other.column_indices == kind.column_indices;
    }));
  }
  for (auto first = order.begin(); first != order.end();) {
    const auto end = std::find_if(first, order.end(), [&](Index kind) { return pattern[kind] != pattern[*first]; });
    add(Index(end - first), kinds[*first]);
    first = end;
  }
}

std::vector<BatchGroup> RepeatedBatch::groups() const {
  std::vector<BatchGroup> groups;
  for_each_run([&](Index count, const Csr& one) {
    groups.push_back({BatchGroup::Form::csr, count, one.rows(), 0, 0, one.row_starts, one.column_indices});
  });
  return groups;
}

double Tolerance::ratio(double residual, double b) const {
  constexpr double rounding_of_the_check = 1.001;
  if (!std::isfinite(residual)) return INFINITY;
  if (residual == 0) return 0;
  return std::sqrt(residual) / (std::max(relative * std::sqrt(b), absolute) * rounding_of_the_check);
}

double error_ratio(const RepeatedBatch& members, const Scalar* b, const Scalar* x, Tolerance tolerance) {
  // A solution with the same bits as one already checked for its kind needs no product.
  std::vector<const Scalar*> checked(members.kinds.size());
  double worst = 0;
  for (const Index kind : members.order) {
    const CsrView matrix = members.kinds[kind];
    if (checked[kind] == nullptr || std::memcmp(checked[kind], x, matrix.rows * sizeof(Scalar)) != 0) {
      double residual = 0;
      double norm = 0;
      for (Index i = 0; i < matrix.rows; ++i) {
        double rest = b[i];
        for (Index at = matrix.row_starts[i]; at < matrix.row_starts[i + 1]; ++at)
          rest -= matrix.values[at] * x[matrix.column_indices[at]];
        residual += rest * rest;
        norm += b[i] * b[i];
      }
      worst = std::max(worst, tolerance.ratio(residual, norm));
      checked[kind] = x;
    }
    b += matrix.rows;
    x += matrix.rows;
  }
  return worst;
}

}  // namespace sheaf::bench
