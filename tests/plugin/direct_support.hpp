// What a sheaflu reports, from all ranks.
#pragma once

#include "tests/plugin/systems.hpp"

namespace sheaf::test {

inline const std::string direct = "-ksp_type preonly -pc_type sheaflu ";

PC pc_of(KSP solver);
/// Resets a solver whose PC holds device memory.
void expect_reset_to_free_the_pc(KSP solver);
std::vector<PCSheafLUMember> factored_members(KSP solver);
std::string factor_failure(KSP solver);
/// What KSPView() prints, on the first rank.
std::string view_of(KSP solver);

/// A dense matrix laid out as `matrix`'s rows, with gaps between its columns; and the columns of one.
Held<Mat> make_columns(Mat matrix, const std::vector<Values>& columns);
std::vector<Values> columns_of(Mat dense_matrix);

}  // namespace sheaf::test
