#include "solvers/amg/spectrum.hpp"

#include <algorithm>
#include <bit>

#include "solvers/amg/crew_loop.hpp"
#include "solvers/amg/scramble.hpp"

namespace sheaf::amg {
namespace {

using backend::Crew;

/// The rows add to the last, and lower the others from all ones.
struct Findings {
  unsigned singular_row;
  unsigned infinite_row;
  unsigned long long bound_complement;
  Index overdrawn_rows;
};

/// result = weight inv(D) A x + addend_weight addend, where x has ghosts. The addend may be the result.
void scaled_product(Device& device, const SplitRows& matrix, const Scalar* inverse_diagonal, Scalar* result,
                    Scalar weight, const Scalar* x, Scalar addend_weight, const Scalar* addend) {
  backend::for_each_crew(
      device, "sheaf::amg::scaled_product", matrix, SHEAF_LAMBDA(Index row, const Crew& crew) {
        Scalar sum = 0;
        walk(matrix, row, crew, [&](const Entry& entry) { sum += entry.value * x[entry.column]; });
        sum = crew.combine(sum, Add{});
        if (crew.leads()) result[row] = sum * (weight * inverse_diagonal[row]) + addend_weight * addend[row];
      });
}

/// The largest eigenvalue of a symmetric tridiagonal matrix that has none above `high`, by bisection.
Scalar largest_eigenvalue(const std::vector<Scalar>& diagonal, const std::vector<Scalar>& beside, Scalar high) {
  Scalar low = 0;
  for (int step = 0; step < 20; ++step) {
    const Scalar shift = (low + high) / 2;
    Scalar pivot = 1;
    for (std::size_t i = 0; i < diagonal.size() && pivot > 0; ++i)
      pivot = shift - diagonal[i] - beside[i] * beside[i] / pivot;
    (pivot > 0 ? high : low) = shift;
  }
  return high;
}

}  // namespace

template <class Tag>
DiagonalReport Spectrum<Tag>::invert_diagonal(Device& device, const SplitRows& matrix, Scalar* inverse_diagonal) {
  constexpr Scalar overdrawn = -0.1;
  const Array<Findings> findings(device, "sheaf::amg::findings", 1);
  Findings* const found = findings.data();
  backend::for_each(
      device, "sheaf::amg::clear", 1, SHEAF_LAMBDA(Offset) {
        *found = {~0U, ~0U, ~0ULL, 0};
      });
  backend::for_each_crew(
      device, "sheaf::amg::invert_diagonal", matrix, SHEAF_LAMBDA(Index row, const Crew& crew) {
        Scalar diagonal = 0;
        Scalar sum = 0;
        Scalar balance = 0;
        walk(matrix, row, crew, [&](const Entry& entry) {
          diagonal += entry.column == row ? entry.value : 0;
          balance += entry.value;
          sum += std::fabs(entry.value);
        });
        diagonal = crew.combine(diagonal, Add{});
        sum = crew.combine(sum, Add{});
        balance = crew.combine(balance, Add{});
        if (!crew.leads()) return;
        const Scalar inverse = inverse_diagonal[row] = 1 / diagonal;
        const Scalar bound = sum * std::fabs(inverse);
        if (!is_finite(bound)) {
          lower_atomically(is_finite(sum) ? &found->singular_row : &found->infinite_row, static_cast<unsigned>(row));
          return;
        }
        if (balance * inverse < overdrawn) add_atomically(&found->overdrawn_rows, 1);
        unsigned long long bits = 0;
        memcpy(&bits, &bound, sizeof bits);
        lower_if_less(&found->bound_complement, ~bits);
      });
  const Findings result = findings.to_host()[0];
  return {static_cast<Index>(result.singular_row), static_cast<Index>(result.infinite_row),
          std::bit_cast<Scalar>(~result.bound_complement), result.overdrawn_rows};
}

template <class Tag>
void Spectrum<Tag>::mend_diagonal(Device& device, const DeviceCsrView& coarse, Scalar* values, int block_size,
                                  const DeviceCsrView& restrictor, const Scalar* fine_inverse_diagonal) {
  constexpr Scalar rounding = 1e-14;
  constexpr Index samples = 4;
  backend::for_each_task(
      device, "sheaf::amg::mend_diagonal", coarse.rows / block_size, SHEAF_LAMBDA(Offset node) {
        Scalar neighbour = 1;
        for (auto row = static_cast<Index>(node * block_size); row < (node + 1) * block_size; ++row) {
          // About what the diagonal would be if nothing cancelled.
          Scalar scale = 0;
          const Index length = restrictor.entries > 0 ? restrictor.length(row) : 0;
          for (Index sample = 0; sample < samples && sample < length; ++sample) {
            const Index k = restrictor.row_starts[row] + (length < samples ? sample : sample * (length / samples));
            const Scalar weight = restrictor.values[k];
            scale += weight * weight / fine_inverse_diagonal[restrictor.column_indices[k]];
          }
          Scalar& diagonal = values[coarse.find(row, row)];
          if (std::fabs(diagonal) <= rounding * std::fabs(scale) * length) diagonal = scale != 0 ? scale : neighbour;
          neighbour = diagonal;
        }
      });
}

template <class Tag>
Scalar Spectrum<Tag>::estimate_radius(Device& device, const Communicator& ranks, const SplitRows& matrix,
                                      DeviceHalo& halo, const Scalar* inverse_diagonal, Scalar bound,
                                      std::shared_ptr<void>& workspace) {
  constexpr int steps = 8;
  constexpr Scalar margin = 1.1;
  /// The bound is taken once it is this close.
  constexpr Scalar close = 0.92;
  const Index rows = matrix.owned.rows;
  Array<Scalar> vectors;
  ranks.together([&] { vectors = {device, "sheaf::amg::lanczos", 2 * std::size_t(matrix.columns_with_ghosts())}; });
  if (!workspace) workspace = std::make_shared<backend::Reducer>(device);
  auto& reducer = *static_cast<backend::Reducer*>(workspace.get());

  // The vectors are orthogonal with the diagonal's magnitudes for weights.
  Scalar* current = vectors.data();
  Scalar* next = current + matrix.columns_with_ghosts();
  // No step may allocate, so the reducer makes its room now.
  const auto nothing = SHEAF_LAMBDA(Offset) { return std::array<Scalar, 2>{}; };
  reducer.template reduce<2, Sum>("sheaf::amg::lanczos_sums", rows, nothing);
  std::vector<Scalar> diagonal;
  std::vector<Scalar> beside{0};
  diagonal.reserve(steps);
  beside.reserve(steps);
  const Offset first_row = ranks.sum_before(rows);
  Offset global_rows = rows;
  ranks.sum({&global_rows, 1});
  const Scalar size = 1 / std::sqrt(static_cast<Scalar>(global_rows));
  backend::for_each(
      device, "sheaf::amg::lanczos_start", rows, SHEAF_LAMBDA(Offset row) {
        current[row] =
            (scramble(first_row + row) % 2 == 0 ? size : -size) * std::sqrt(std::fabs(inverse_diagonal[row]));
        next[row] = 0;
      });
  for (int step = 1;; ++step) {
    fill_ghosts(device, halo, current, rows);
    scaled_product(device, matrix, inverse_diagonal, next, 1, current, -beside.back(), next);
    std::array<Scalar, 2> sums = reducer.template reduce<2, Sum>(
        "sheaf::amg::lanczos_sums", rows, SHEAF_LAMBDA(Offset row) {
          const Scalar weighted = next[row] / std::fabs(inverse_diagonal[row]);
          return std::array{weighted * current[row], weighted * next[row]};
        });
    ranks.sum(sums);
    const Scalar alpha = diagonal.emplace_back(sums[0]);
    const Scalar remainder = sums[1] - alpha * alpha;
    const Scalar estimate = margin * largest_eigenvalue(diagonal, beside, bound);
    if (estimate >= close * bound || !is_finite(remainder)) return bound;
    if (step == steps || remainder <= 1e-12 * sums[1]) return std::max(estimate, Scalar{1});
    const Scalar factor = 1 / beside.emplace_back(std::sqrt(remainder));
    backend::for_each(
        device, "sheaf::amg::lanczos_update", rows,
        SHEAF_LAMBDA(Offset row) { next[row] = (next[row] - alpha * current[row]) * factor; });
    std::swap(current, next);
  }
}

template <class Tag>
Array<Scalar> Spectrum<Tag>::smooth_vector(Device& device, const Communicator& ranks, const SplitRows& matrix,
                                           DeviceHalo& halo, const Scalar* inverse_diagonal,
                                           std::span<const Scalar> weights) {
  Array<Scalar> current;
  Array<Scalar> next;
  ranks.together([&] {
    for (Array<Scalar>* vector : {&current, &next})
      *vector = {device, "sheaf::amg::candidates", std::size_t(matrix.columns_with_ghosts())};
  });
  Scalar* const start = current.data();
  backend::for_each(
      device, "sheaf::amg::start_candidate", matrix.owned.rows,
      SHEAF_LAMBDA(Offset row) { start[row] = std::sqrt(std::fabs(inverse_diagonal[row])); });
  for (const Scalar weight : weights) {
    fill_ghosts(device, halo, current.data(), matrix.owned.rows);
    scaled_product(device, matrix, inverse_diagonal, next.data(), -weight, current.data(), 1, current.data());
    std::swap(current, next);
  }
  fill_ghosts(device, halo, current.data(), matrix.owned.rows);
  return current;
}

template struct Spectrum<Backend>;

}  // namespace sheaf::amg
