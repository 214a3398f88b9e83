// The passes over triangles that make up some sweeps.
#pragma once

#include <memory_resource>

#include "kernels/sparse/sweep_pass.hpp"
#include "solvers/sor_solver.hpp"

namespace sheaf {

struct SweepRun {
  SweepOrder order;
  Scalar omega;
  /// At least 1.
  int sweeps;
  bool x_is_zero;
};

namespace sor {

using namespace sweep_terms;

/// Turns sweeps into passes. A half sweep over triangle T, with S the other one, sets
///
///     z = (1 - omega) z + omega D^-1 ((b - S z_old) - T z),
///
/// and saves b - T z, which is the bracket of the half sweep that comes back.
class PassList {
 public:
  PassList(const SweepLayout& layout, const SorOperands& operands, const SweepRun& run, Scalar* z, Scalar* saved)
      : operands_(operands),
        omega_(run.omega),
        colours_(layout.colour_count()),
        is_paired_(layout.view.paired > 0),
        z_(z),
        saved_(saved) {
    passes_.reserve(usual_passes);
    const bool is_symmetric = run.order == SweepOrder::symmetric;
    const bool starts_upper = run.order == SweepOrder::backward;
    if (!run.x_is_zero) take_guess();
    for (int sweep = 0; sweep < run.sweeps; ++sweep) {
      const bool is_first = sweep == 0;
      const bool is_last = sweep == run.sweeps - 1;
      const bool from_zero = is_first && run.x_is_zero;
      if (!from_zero && (is_first || !is_symmetric)) save_rest(!starts_upper);
      is_symmetric ? there_and_back(from_zero, is_first, is_last) : one_way(starts_upper, from_zero, is_last);
    }
    if (operands.extra != SweepExtra::none) finish_extra(run.order == SweepOrder::forward);
  }

  std::span<const SweepPass> passes() const { return passes_; }

 private:
  /// Over the colours from the first-th to before the end-th, in the triangle's order.
  SweepPass over(bool upper, Index first, Index end) const {
    return {.first_colour = upper ? colours_ - end : first,
            .end_colour = upper ? colours_ - first : end,
            .upper = upper,
            .b = operands_.b,
            .z = z_,
            .saved = saved_,
            .to = z_,
            .x = operands_.x,
            .columns = operands_.columns,
            .b_leading = operands_.b_leading,
            .x_leading = operands_.x_leading};
  }

  void add(const SweepPass& pass) {
    if (pass.colours() > 0) passes_.push_back(pass);
  }

  void take_guess() {
    SweepPass pass = over(false, 0, colours_);
    pass.has_sum = false;
    pass.terms = from_b | stores;
    pass.b = operands_.x;
    pass.b_leading = operands_.x_leading;
    add(pass);
  }

  /// The triangle's first colour has no entries, and starts from b.
  void save_rest(bool upper) {
    SweepPass pass = over(upper, 1, colours_);
    pass.terms = from_b | stores;
    pass.to = saved_;
    add(pass);
  }

  /// Part of a half sweep. Its last colour has no entries in the other triangle.
  SweepPass relax(bool upper, Index first, Index end, bool from_zero) const {
    SweepPass pass = over(upper, first, end);
    pass.is_ordered = true;
    pass.keep = from_zero ? 0 : 1 - omega_;
    pass.weight = omega_;
    pass.terms =
        (from_zero || first == colours_ - 1 ? from_b : from_rest) | (pass.keep != 0 ? keeps : 0) | divides | stores;
    return pass;
  }

  static SweepPass saving_rest(SweepPass pass) {
    pass.terms |= saves_b | saves_sum;
    return pass;
  }

  /// For a pass whose values are final, and which may be the last to change any.
  SweepPass giving_x(SweepPass pass, bool is_last) const {
    if (!is_paired_ || is_last) pass.terms |= gives_x;
    if (is_paired_ && is_last) pass.partners = z_;
    if (operands_.extra == SweepExtra::none && is_last) pass.terms &= ~stores;
    if (operands_.extra != SweepExtra::none) pass.terms |= saves_sum | saves_diagonal;
    if (operands_.extra == SweepExtra::residual) pass.terms |= saves_b;
    return pass;
  }

  /// A half sweep's last colour is also the first of the next, with the same sum, and so is relaxed twice at once.
  SweepPass turn(bool upper, bool from_zero) const {
    SweepPass pass = relax(upper, colours_ - 1, colours_, from_zero);
    pass.keep *= pass.keep;
    pass.weight *= 2 - omega_;
    return pass;
  }

  void one_way(bool upper, bool from_zero, bool is_last) {
    const SweepPass most = relax(upper, 0, colours_ - 1, from_zero);
    const SweepPass last = relax(upper, colours_ - 1, colours_, from_zero);
    add(is_last ? giving_x(most, false) : most);
    add(is_last ? giving_x(last, true) : last);
  }

  void there_and_back(bool from_zero, bool is_first, bool is_last) {
    // From zero, b - L z is D z / omega, so that the way back needs neither b nor saved sums.
    const bool is_short = from_zero && is_last;
    const auto back = [&](Index first, Index end) {
      SweepPass pass = relax(true, first, end, false);
      if (!is_short) return pass;
      pass.terms = keeps | divides | stores;
      pass.keep = 2 - omega_;
      return pass;
    };
    const SweepPass there = relax(false, is_first ? 0 : 1, colours_ - 1, from_zero);
    add(is_short ? there : saving_rest(there));
    SweepPass top = turn(false, from_zero);
    if (is_last) top = giving_x(top, colours_ == 1);
    top.terms &= ~saves_sum;
    add(top);
    if (colours_ == 1) return;
    add(is_last ? giving_x(back(1, colours_ - 1), false) : saving_rest(back(1, colours_ - 1)));
    add(is_last ? giving_x(back(colours_ - 1, colours_), true) : turn(true, false));
  }

  /// The saved sums lack only this triangle.
  void finish_extra(bool upper) {
    SweepPass pass = over(upper, is_paired_ ? 1 : 0, colours_);
    pass.terms = from_rest | gives_x;
    pass.weight = pass.partner_weight = operands_.extra == SweepExtra::product ? -1 : 1;
    pass.partners = is_paired_ ? saved_ : nullptr;
    pass.x = operands_.y;
    pass.x_leading = operands_.y_leading;
    add(pass);
  }

  SorOperands operands_;
  Scalar omega_;
  Index colours_;
  bool is_paired_;
  Scalar* z_;
  Scalar* saved_;
  /// Across ranks there is one sweep at a time, which needs no more.
  static constexpr int usual_passes = 16;
  alignas(SweepPass) std::array<std::byte, usual_passes * sizeof(SweepPass)> buffer_;
  std::pmr::monotonic_buffer_resource arena_{buffer_.data(), buffer_.size()};
  std::pmr::vector<SweepPass> passes_{&arena_};
};

}  // namespace sor
}  // namespace sheaf
