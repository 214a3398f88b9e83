#include "tools/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <limits>

namespace sheaf::tool {
namespace {

constexpr int most_failures_listed = 10;

using WideNumber = std::conditional_t<io::is_complex<PetscScalar>, std::complex<long double>, long double>;

// Sums of squares over a set of rows. The wider type keeps the squares of any doubles in range.
struct Residual {
  long double residual_squares = 0;
  long double right_hand_side_squares = 0;
  long double term_squares = 0;  // of |A||x| + |b|, which scales the rounding in anyone's b - Ax

  void add_row(long double residual, long double right_hand_side, long double terms) {
    residual_squares += residual * residual;
    right_hand_side_squares += right_hand_side * right_hand_side;
    term_squares += terms * terms;
  }

  double norm() const { return static_cast<double>(std::sqrt(residual_squares)); }

  double relative() const {
    return residual_squares == 0 ? 0 : static_cast<double>(std::sqrt(residual_squares / right_hand_side_squares));
  }

  // The solver rounds its residual differently, so allow for that, but never more than the tolerance again.
  bool within(double relative_tolerance, double absolute_tolerance) const {
    const auto tolerance =
        std::max<long double>(relative_tolerance * std::sqrt(right_hand_side_squares), absolute_tolerance);
    const long double rounding = std::numeric_limits<double>::epsilon() * std::sqrt(term_squares);
    return std::isfinite(norm()) && norm() <= tolerance + std::min(tolerance, rounding);
  }
};

struct MemberResult {
  int rows = 0;
  int components = 0;
  Residual residual;
  Stop stop;
  bool solved = false;
};

struct Results {
  Residual whole;
  std::vector<MemberResult> members;
};

int severity(const Stop& stop) { return !stop.converged ? 2 : stop.before_lu != nullptr ? 1 : 0; }

std::string reason_of(const Stop& stop) {
  return stop.before_lu == nullptr ? stop.reason : std::string(stop.reason) + " by LU after " + stop.before_lu;
}

Results check_solution(const Problem& problem, const Outcome& outcome) {
  const Matrix& matrix = problem.matrix;
  Results results{{}, std::vector<MemberResult>(problem.members())};
  for (int row = 0; row < matrix.rows; ++row) {
    WideNumber residual = problem.right_hand_side[row];
    const long double right_hand_side = std::abs(residual);
    long double terms = right_hand_side;
    for (int entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const auto term = WideNumber(matrix.values[entry]) * WideNumber(outcome.solution[matrix.column_indices[entry]]);
      residual -= term;
      terms += std::abs(term);
    }
    MemberResult& member = results.members[problem.member_of_row[row]];
    ++member.rows;
    member.residual.add_row(std::abs(residual), right_hand_side, terms);
    results.whole.add_row(std::abs(residual), right_hand_side, terms);
  }

  // One file of a folder can hold several components. It takes the most iterations among them, and the first failure,
  // or else the first fallback to LU.
  for (const auto& [first_row, stop] : outcome.components) {
    MemberResult& member = results.members[problem.member_of_row[first_row]];
    const std::int64_t iterations = std::max(member.stop.iterations, stop.iterations);
    if (member.components++ == 0 || severity(stop) > severity(member.stop)) member.stop = stop;
    member.stop.iterations = iterations;
  }
  for (MemberResult& member : results.members) {
    if (member.components == 0) member.stop = outcome.stop;
    const double absolute_tolerance = outcome.absolute_tolerance * std::sqrt(std::max(member.components, 1));
    member.solved = (member.components == 0 || member.stop.converged) &&
                    member.residual.within(outcome.relative_tolerance, absolute_tolerance);
  }
  return results;
}

std::string member_name(const Problem& problem, int index) {
  if (problem.is_folder()) return problem.member_files[index];
  return "member " + std::to_string(index) + " (from row " + std::to_string(problem.member_first_rows[index]) + ")";
}

// Orders NaN above every number.
bool is_smaller(double one, double other) { return !std::isnan(one) && (std::isnan(other) || one < other); }

void print_member_summary(const Problem& problem, const std::vector<MemberResult>& members) {
  const auto solved = std::count_if(members.begin(), members.end(), [](const auto& member) { return member.solved; });
  const auto [fastest, slowest] = std::minmax_element(members.begin(), members.end(), [](auto& one, auto& other) {
    return one.stop.iterations < other.stop.iterations;
  });
  const auto worst = std::max_element(members.begin(), members.end(), [](const auto& one, const auto& other) {
    return is_smaller(one.residual.relative(), other.residual.relative());
  });
  std::printf("members          %td of %zu within tolerance, %" PRId64 " to %" PRId64 " iterations\n", solved,
              members.size(), fastest->stop.iterations, slowest->stop.iterations);
  std::printf("worst member     %s, |b - Ax|/|b| = %.3e\n",
              member_name(problem, static_cast<int>(worst - members.begin())).c_str(), worst->residual.relative());
}

void print_fallbacks(const Problem& problem, const std::vector<MemberResult>& members) {
  const auto fell_back = [](const MemberResult& member) { return member.stop.before_lu != nullptr; };
  const auto first = std::find_if(members.begin(), members.end(), fell_back);
  if (first == members.end()) return;
  std::printf("solved by LU     %td of %zu; the first is %s, after %s\n",
              std::count_if(first, members.end(), fell_back), members.size(),
              member_name(problem, static_cast<int>(first - members.begin())).c_str(), first->stop.before_lu);
}

void print_member_lines(const Problem& problem, const std::vector<MemberResult>& members, bool all) {
  int listed = 0;
  for (int index = 0; index < problem.members(); ++index) {
    const MemberResult& member = members[index];
    if (!all && (member.solved || ++listed > most_failures_listed)) continue;
    std::printf("  %-6s %s: %d rows, %" PRId64 " iterations, %s, |b - Ax| = %.3e, |b - Ax|/|b| = %.3e\n",
                member.solved ? "solved" : "FAILED", member_name(problem, index).c_str(), member.rows,
                member.stop.iterations, reason_of(member.stop).c_str(), member.residual.norm(),
                member.residual.relative());
  }
  if (listed > most_failures_listed) std::printf("  and %d more; -members lists all\n", listed - most_failures_listed);
}

double largest_distance_from_one(const Vector& solution) {
  double largest = 0;
  for (const PetscScalar value : solution) largest = std::max(largest, std::abs(value - 1.0), is_smaller);
  return largest;
}

void explain_failure(const Outcome& outcome) {
  std::fflush(stdout);
  if (outcome.stop.converged) {
    std::fprintf(stderr,
                 "sheaf-solve: the solve failed: the KSP stopped with %s, but a true residual is over the "
                 "tolerance\n",
                 outcome.stop.reason);
    return;
  }
  std::fprintf(stderr, "sheaf-solve: the solve failed: %s\n",
               outcome.failure.empty() ? outcome.stop.reason : outcome.failure.c_str());
  if (outcome.factors) return;
  std::fputs(
      "If the matrix is not singular, try -ksp_type sheafgmres -ksp_gmres_restart 200, or -pc_type lu. "
      "For a batch, try -pc_type sheaflu.\n",
      stderr);
}

}  // namespace

void print_problem(const std::string& path, const Problem& problem) {
  std::printf("matrix           %s: %d rows, %zu entries, %d member%s\n", path.c_str(), problem.matrix.rows,
              problem.matrix.values.size(), problem.members(), problem.members() == 1 ? "" : "s");
  std::printf("right-hand side  %s\n", problem.right_hand_side_origin.c_str());
  std::fflush(stdout);
}

bool print_outcome(const Problem& problem, const Outcome& outcome, bool list_members) {
  const auto [whole, members] = check_solution(problem, outcome);
  std::printf("device           %s, %d rank%s\n", outcome.device.c_str(), outcome.ranks, outcome.ranks == 1 ? "" : "s");
  std::printf("solver           %s -ksp_rtol %g -ksp_atol %g\n", outcome.solver.c_str(), outcome.relative_tolerance,
              outcome.absolute_tolerance);
  std::printf("time             set-up %.3f ms, solve %.3f ms\n", 1e3 * outcome.setup_seconds,
              1e3 * outcome.solve_seconds);
  if (const auto& counts = outcome.factors) {
    std::printf("factors          %d dense, %d band, %d sparse; %d redone with pivoting, %d failed\n", counts->dense,
                counts->band, counts->sparse, counts->redone, counts->failed);
  }
  if (const auto& counts = outcome.lines) {
    std::printf("lines            %" PRId64 ", %" PRId64 " periodic; the longest has %" PRId64 " blocks of size %d\n",
                counts->lines, counts->periodic, counts->longest, counts->block_size);
  }
  std::printf("stopped          %s after %" PRId64 " iterations\n", outcome.stop.reason, outcome.stop.iterations);
  std::printf("true residual    |b - Ax| = %.3e, |b - Ax|/|b| = %.3e\n", whole.norm(), whole.relative());
  if (problem.solution_is_ones) {
    std::printf("error            max |x - 1| = %.3e\n", largest_distance_from_one(outcome.solution));
  }

  // PETSc's own methods know nothing of the components of a single matrix, so they answer for the whole only.
  const bool members_decide = problem.is_folder() || !outcome.components.empty();
  const bool is_batch = problem.is_folder() || problem.members() > 1;
  if (is_batch) print_member_summary(problem, members);
  print_fallbacks(problem, members);
  if (is_batch && !members_decide) std::printf("note             this KSP answers for the whole system only\n");
  if (list_members || (is_batch && members_decide)) print_member_lines(problem, members, list_members);

  const bool within_tolerance =
      members_decide ? std::all_of(members.begin(), members.end(), [](const auto& member) { return member.solved; })
                     : whole.within(outcome.relative_tolerance, outcome.absolute_tolerance);
  const bool solved = outcome.stop.converged && within_tolerance;
  std::printf("result           %s\n", solved ? "solved" : "FAILED");
  if (!solved) explain_failure(outcome);
  return solved;
}

}  // namespace sheaf::tool
