#include "kernels/dense/teams/register_solve.hpp"

#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {

template <class T>
PlanOf<SubstitutionKernel<T>, T> plan_special(const Device& /*device*/, const Job<SubstitutionKernel<T>, T>& job,
                                              const std::optional<Launch>& wish) {
  constexpr int most_rows = std::is_same_v<T, double> ? 5 : 2;
  const MatrixView<T>& x = job.matrices[1].to.shape;
  PlanOf<SubstitutionKernel<T>, T> plan;
  // Each right-hand side reads the matrix anew.
  if (entries_of(x) == 0 || magnitude(job.kernel.alpha) == 0 || x.columns > job.kernel.few_columns) return plan;
  const int lanes = std::min(gpu::lanes, wish ? wish->lanes : int(std::bit_ceil(unsigned(x.rows + 1) / 2)));
  const int threads = std::clamp(wish ? wish->threads : 64, gpu::lanes, RegisterSolve<T, 1>::threads);
  with_constant<1, most_rows>(divide_up(x.rows, lanes), [&]<int Rows>() {
    plan = {RegisterSolve<T, Rows>::start,
            {lanes, threads, 0},
            divide_up<Offset>(job.count() * x.columns, threads / lanes)};
  });
  return plan;
}

SHEAF_INSTANTIATE_PLANS(SubstitutionKernel);

}  // namespace sheaf::dense
