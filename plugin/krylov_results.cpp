#include "plugin/krylov_results.hpp"

#include <cmath>
#include <cstdio>
#include <map>

#include "plugin/failure_text.hpp"
#include "plugin/preconditioner.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

constexpr int named_members = 3;

struct Meaning {
  KSPConvergedReason reason;
  const char* words;
};

Meaning meaning_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::converged_relative:
      return {KSP_CONVERGED_RTOL, ""};
    case Outcome::converged_absolute:
      return {KSP_CONVERGED_ATOL, ""};
    case Outcome::iteration_limit:
      return {KSP_DIVERGED_ITS, "reached the iteration limit"};
    case Outcome::diverged:
      return {KSP_DIVERGED_DTOL, "diverged"};
    case Outcome::breakdown:
      return {KSP_DIVERGED_BREAKDOWN, "broke down"};
    case Outcome::stagnated:
      return {KSP_DIVERGED_BREAKDOWN, "cannot reach the tolerance in double precision"};
    case Outcome::indefinite_matrix:
      return {KSP_DIVERGED_INDEFINITE_MAT, "has a matrix that is not definite"};
    case Outcome::indefinite_preconditioner:
      return {KSP_DIVERGED_INDEFINITE_PC, "has a preconditioner that is not definite"};
    case Outcome::not_finite:
      break;
  }
  return {KSP_DIVERGED_NANORINF, "met NaN or infinity"};
}

std::string formatted(const char* format, double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format, number);
  return text.data();
}

std::string name_failed_preconditioner(PC pc) {
  const PreconditionerBinding* binding = binding_if_any(pc);
  const bool says_more = binding != nullptr && !binding->fails_by_member();
  return "; the preconditioner failed" + (says_more ? ": " + binding->failure() : "");
}

}  // namespace

KSPConvergedReason KrylovResults::reason_of(Outcome outcome) const {
  const bool ran_out = outcome == Outcome::iteration_limit || outcome == Outcome::stagnated;
  return limit_is_success_ && ran_out ? KSP_CONVERGED_ITS : meaning_of(outcome).reason;
}

void KrylovResults::collect() {
  if (binding_ == nullptr || is_collected_) return;
  for (const MemberReport& report : binding_->solver().reports()) {
    members_.push_back({petsc_row(report.first_row), petsc_row(report.rows), report.iterations,
                        reason_of(report.outcome), report.residual_norm});
    fallbacks_.push_back(report.fell_back_from ? meaning_of(*report.fell_back_from).reason : KSP_CONVERGED_ITERATING);
  }
  is_collected_ = true;
}

const std::vector<KSPSheafMember>& KrylovResults::members() {
  collect();
  return members_;
}

const std::vector<KSPConvergedReason>& KrylovResults::fallbacks() {
  collect();
  return fallbacks_;
}

void KrylovResults::begin_part(int columns, bool limit_is_success) {
  collect();
  binding_ = nullptr;
  is_collected_ = false;
  first_column_ += std::exchange(columns_, columns);
  limit_is_success_ = limit_is_success;
}

void KrylovResults::end_part(KSP ksp, const KrylovBinding& binding, const SolveSummary& summary,
                             const std::function<const Scalar*(int column)>& right_hand_side) {
  binding_ = &binding;
  ksp->its = summary.most_iterations;
  ksp->rnorm = summary.largest_residual;
  ksp->reason = reason_of(summary.outcome);
  if (ksp->reason < 0 && !binding.preconditions_in_kernel() &&
      ranks_of(as_object(ksp)).any(ksp->pc->failedreason != PC_NOERROR)) {
    ksp->reason = KSP_DIVERGED_PC_FAILED;
  }

  overall_.most_iterations = std::max(overall_.most_iterations, summary.most_iterations);
  if (std::isnan(ksp->rnorm) || ksp->rnorm > overall_.largest_residual) overall_.largest_residual = ksp->rnorm;
  if (ksp->reason < 0) overall_.failed_members += summary.failed_members;
  if (ksp->reason < 0 && reason_ >= 0) {
    overall_.first_failed = summary.first_failed;
    overall_.first_failed_index = summary.first_failed_index;
    overall_.first_failed_column = first_column_ + summary.first_failed_column;
    cause_ = meaning_of(summary.outcome).words;
    if (ksp->reason == KSP_DIVERGED_PC_FAILED) cause_ += name_failed_preconditioner(ksp->pc);
    cause_ += name_empty_row(binding.first_impossible_row(ksp, right_hand_side(summary.first_failed_column)));
  }
  // As among members: the first failure stands, and otherwise the weakest kind of success.
  if (reason_ == KSP_CONVERGED_ITERATING || reason_ == KSP_CONVERGED_ATOL ||
      (reason_ > 0 && (ksp->reason < 0 || ksp->reason == KSP_CONVERGED_ITS))) {
    reason_ = ksp->reason;
  }
  if (reason_ > 0) return;
  failure_ = name_failure(overall_.failed_members, binding.counts().all * (first_column_ + columns_),
                          overall_.first_failed_index, overall_.first_failed, cause_);
  if (has_columns()) failure_ += "; that is in column " + std::to_string(overall_.first_failed_column);
}

void KrylovResults::publish(KSP ksp) const {
  ksp->its = overall_.most_iterations;
  ksp->rnorm = overall_.largest_residual;
  ksp->reason = reason_;
}

std::vector<std::string> KrylovResults::summarise() const {
  using std::to_string;
  if (binding_ == nullptr) return {};
  const Census census = binding_->solver().census(named_members);
  if (census.worst.empty()) return {};
  std::map<int, Offset, std::greater<>> by_reason;
  for (int outcome = 0; outcome < outcome_count; ++outcome) {
    if (census.by_outcome[outcome] > 0) by_reason[reason_of(Outcome(outcome))] += census.by_outcome[outcome];
  }
  std::string line = "Members";
  if (has_columns() && columns_ == 1) line += " of column " + to_string(first_column_);
  if (columns_ > 1)
    line += " of columns " + to_string(first_column_) + " to " + to_string(first_column_ + columns_ - 1);
  for (const char* separator = ": "; const auto& [reason, count] : by_reason) {
    line += std::exchange(separator, ", ") + to_string(count) + " " + KSPConvergedReasons[reason];
  }
  std::vector<std::string> lines{line + "; " + to_string(census.fell_back) + " solved by LU; iterations min " +
                                 to_string(census.fewest_iterations) + ", mean " +
                                 formatted("%.1f", census.mean_iterations) + ", max " +
                                 to_string(census.most_iterations)};
  for (const NamedMember& member : census.worst) {
    line = "  " + name_member(member.index, member);
    if (has_columns()) line += " of column " + to_string(first_column_ + member.column);
    line += std::string(": ") + KSPConvergedReasons[reason_of(member.outcome)];
    if (member.fell_back_from) {
      line += std::string(" by LU after ") + KSPConvergedReasons[meaning_of(*member.fell_back_from).reason];
    }
    lines.push_back(line + ", iterations " + to_string(member.iterations) + ", residual " +
                    formatted("%.2e", member.residual_norm));
  }
  return lines;
}

}  // namespace sheaf::plugin
