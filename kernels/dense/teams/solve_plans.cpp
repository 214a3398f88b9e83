// Chooses among the special kernels for triangular solves.
#include "kernels/dense/teams/register_solve.hpp"
#include "kernels/dense/teams/special.hpp"
#include "kernels/dense/teams/tile_solve.hpp"

namespace sheaf::dense {

template <class T>
PlanOf<SubstitutionKernel<T>, T> plan_special(const Job<SubstitutionKernel<T>, T>& job,
                                              const std::optional<Launch>& wish) {
  const MatrixView<T>& x = job.matrices[1].to.shape;
  PlanOf<SubstitutionKernel<T>, T> plan;
  if (entries_of(x) == 0 || magnitude(job.kernel.alpha) == 0) return plan;
  // In registers, each right-hand side reads the matrix anew.
  if (x.columns > job.kernel.few_columns) {
    if (has_matrix_unit && (wish || x.rows > 24)) plan = TileSolve<T>::plan(job);
    return plan;
  }
  const int lanes = std::min(gpu::lanes, wish ? wish->lanes : int(std::bit_ceil(unsigned(x.rows + 1) / 2)));
  const int rows = divide_up(x.rows, lanes);
  const auto use = [&]<int Rows>() { plan = RegisterSolve<T, Rows>::plan(job, lanes, wish ? wish->threads : 64); };
  with_constant<1, std::is_same_v<T, double> ? 5 : 2>(rows, use);
  if constexpr (std::is_same_v<T, double>) {
    if (!plan && rows <= 8) use.template operator()<8>();
  }
  return plan;
}

SHEAF_INSTANTIATE_PLANS(SubstitutionKernel);

}  // namespace sheaf::dense
