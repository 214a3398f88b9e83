#include "solvers/krylov/result_tally.hpp"

#include "kernels/backend/loops.hpp"

namespace sheaf {
namespace {

Tally tally(backend::Reducer& reducer, const MemberResult* results, Offset count) {
  if (count == 0) return {};
  const auto most = reducer.reduce<5, Maximum>(
      "sheaf::krylov::tally", count, SHEAF_LAMBDA(Offset member) {
        const MemberResult result = results[member];
        return std::array<Scalar, 5>{Scalar(result.iterations), result.residual_norm,
                                     Scalar(!is_converged(result.outcome)),
                                     Scalar(result.outcome == Outcome::converged_relative), Scalar(-result.iterations)};
      });
  return {static_cast<int>(most[0]), most[1], most[2] > 0, most[3] > 0, static_cast<int>(-most[4])};
}

}  // namespace

TallyResults make_tally(Backend /*tag*/, Device& device) {
  return [reducer = std::make_shared<backend::Reducer>(device)](const MemberResult* results, Offset count) {
    return tally(*reducer, results, count);
  };
}

}  // namespace sheaf
