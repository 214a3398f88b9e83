// Tests that run for each of Sheaf's Krylov types.
#pragma once

#include "tests/plugin/systems.hpp"

namespace sheaf::test {

class KrylovFixture : public testing::TestWithParam<const char*> {
 protected:
  static bool is(KSPType type) { return GetParam() == std::string(type); }
  static bool symmetric() { return is(KSPSHEAFCG); }
  /// The option for the nearest of PETSc's own.
  static std::string petsc_method() {
    return symmetric() ? "-ksp_type cg" : is(KSPSHEAFBCGS) ? "-ksp_type bcgs" : "-ksp_type gmres";
  }
  static Held<KSP> solver_for(Mat matrix, const std::string& options, Mat preconditioning = nullptr) {
    return make_solver(matrix, "-ksp_type " + std::string(GetParam()) + " " + options, preconditioning);
  }

  const Sparse connected = grid(8, 6, symmetric() ? 0 : 0.5);
  const Sparse several = batch({20, 7, 21}, symmetric());
  const Values b = random_values(48, 1);
};

inline auto krylov_types() { return testing::Values(KSPSHEAFCG, KSPSHEAFBCGS, KSPSHEAFGMRES, KSPSHEAFIDR); }
inline std::string name_of_type(const testing::TestParamInfo<const char*>& tested) { return tested.param; }

/// What `work` prints on the first rank, given to all.
inline std::string output_of(const std::function<void()>& work) {
  testing::internal::CaptureStdout();
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  const std::string text = testing::internal::GetCapturedStdout();
  if (thrown) std::rethrow_exception(thrown);
  const std::vector<char> shared = from_all_ranks(text.data(), rank() == 0 ? int(text.size()) : 0);
  return {shared.begin(), shared.end()};
}

/// What KSPSheafGetFallbacks() gives on all ranks.
inline std::vector<KSPConvergedReason> fallbacks_of(KSP solver) {
  PetscInt count = 0;
  const KSPConvergedReason* reasons = nullptr;
  ok(KSPSheafGetFallbacks(solver, &count, &reasons));
  return from_all_ranks(reasons, count);
}

}  // namespace sheaf::test
