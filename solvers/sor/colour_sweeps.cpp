#include "solvers/sor/colour_sweeps.hpp"

#include <array>
#include <limits>
#include <memory_resource>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/dense/vector_kernels.hpp"
#include "kernels/sparse/device_blocks.hpp"

namespace sheaf {
namespace {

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

/// Padding reads a work vector before it is written, and a NaN there would cost time.
Array<Scalar> cleared_work(Device& device, Offset size) {
  Array<Scalar> work(device, "sheaf::sor::work", std::size_t(size));
  const auto vectors = make_vector_kernels(device);
  constexpr Offset most = Offset{1} << 30;
  for (Offset k = 0; k < size; k += most)
    vectors->fill(static_cast<Index>(std::min(most, size - k)), work.data() + k, 0);
  return work;
}

}  // namespace

ColourSweeps::ColourSweeps(Device& device, const DeviceCsrView& matrix, int block_size, DeviceColouring colouring)
    : device_(device.shared_from_this()), rows_(matrix.rows), block_size_(block_size) {
  if (rows_ == 0) return;
  const DeviceCsr blocks = block_size > 1 ? block_pattern(device, matrix, block_size) : DeviceCsr();
  const DeviceCsrView& pattern = block_size > 1 ? blocks.view() : matrix;
  if (colouring.count == 0) colouring = colour_rows(device, pattern);
  // Dense blocks need no index for each entry, which pays for some zeros.
  const bool is_dense = block_size <= max_block_size &&
                        Offset{pattern.entries} * block_size * block_size <= Offset{matrix.entries} * 3 / 2;
  const SweepPattern given{is_dense ? pattern : matrix, is_dense ? block_size : 1, block_size, colouring.colours.data(),
                           colouring.count};
  layout_ = on_backend(device, [&](auto tag) { return lay_out_sweeps(tag, device, given); });
  if (!device.is_gpu()) layout_.ranges = find_ranges(layout_, given);
  work_ = cleared_work(device, work_size(1));
}

Offset ColourSweeps::work_size(int columns) const {
  return layout_.view.work_start(columns) * (has_wide_blocks() ? 3 : 2) + layout_.view.height * Offset{2};
}

Index ColourSweeps::set_values(const DeviceCsrView& matrix, std::span<Scalar> shifts) {
  if (rows_ == 0) return -1;
  Device& device = *device_;
  const Array<Scalar> blocks = diagonal_blocks(device, matrix, block_size_);
  const Array<Scalar> inverses(device, "sheaf::sor::inverses", blocks.size());
  const auto invert = [&] {
    return invert_blocks(device, blocks.data(), inverses.data(), rows_ / block_size_, block_size_);
  };
  Index singular = invert();
  if (!shifts.empty()) {
    const Array<Scalar> signed_shifts(device, "sheaf::sor::shifts", shifts);
    on_backend(device,
               [&](auto tag) { shift_diagonal(tag, device, blocks.data(), signed_shifts.data(), rows_, block_size_); });
    signed_shifts.download(shifts.data());
    const Index shifted = invert();
    if (singular < 0 || (shifted >= 0 && shifted < singular)) singular = shifted;
  }
  is_singular_ = singular >= 0;
  if (is_singular_) {
    const Index area = block_size_ * block_size_;
    for (Scalar* all : {blocks.data(), inverses.data()})
      make_vector_kernels(device)->fill(area, all + Offset{singular} * area, std::numeric_limits<Scalar>::quiet_NaN());
  }
  on_backend(device, [&](auto tag) { fill_sweeps(tag, device, layout_.view, matrix, blocks.data(), inverses.data()); });
  return is_singular_ ? singular * block_size_ : -1;
}

ColourSweeps ColourSweeps::transposed() const {
  Device& device = *device_;
  if (rows_ == 0) return {device, {}, block_size_};
  const DeviceCsr matrix = on_backend(device, [&](auto tag) { return transpose(tag, device, layout_.view); });
  ColourSweeps result(device, matrix, block_size_, {{device, "sheaf::sor::colours", row_colours()}, colours()});
  // Rounding alone could make a block singular only when transposed.
  if (result.set_values(matrix) >= 0 && !is_singular_) reject("the transpose of a diagonal block is singular");
  return result;
}

std::vector<Index> ColourSweeps::row_colours() const {
  const std::vector<Index> row_at = layout_.row_at.to_host();
  std::vector<Index> result(rows_ / block_size_);
  for (Index colour = 0; colour < colours(); ++colour) {
    for (Index k = layout_.colours[colour].first_position; k < layout_.colours[colour + 1].first_position; ++k) {
      result[Offset{row_at[k]} * layout_.view.block / block_size_] = colour;
    }
  }
  return result;
}

void ColourSweeps::reserve(int columns) {
  if (rows_ == 0 || columns == 1 || Offset(wide_work_.size()) >= work_size(columns)) return;
  wide_work_ = cleared_work(*device_, work_size(columns));
}

void ColourSweeps::run(const SorOperands& operands, const SweepRun& run) const {
  if (rows_ == 0) return;
  Scalar* const z = (operands.columns > 1 ? wide_work_ : work_).data() + layout_.view.height;
  const Offset size = layout_.view.work_start(operands.columns);
  execute(PassList(layout_, operands, run, z, z + size).passes(), z + 2 * size);
}

void ColourSweeps::execute(std::span<const SweepPass> passes, Scalar* spare) const {
  Device& device = *device_;
  on_backend(device, [&](auto tag) {
    if (!has_wide_blocks()) return run_passes(tag, device, layout_, passes);
    for (const SweepPass& pass : passes) {
      if (!pass.has(divides)) run_passes(tag, device, layout_, {&pass, 1});
      for (Index k = 0; pass.has(divides) && k < pass.colours(); ++k) {
        SweepPass blocks = pass;
        blocks.first_colour = pass.colour(k);
        blocks.end_colour = pass.colour(k) + 1;
        SweepPass sums = blocks;
        sums.terms = (pass.terms & ~(keeps | divides | gives_x | saves_diagonal)) | stores;
        sums.weight = 1;
        sums.to = spare;
        run_passes(tag, device, layout_, {&sums, 1});
        blocks.z = spare;
        multiply_diagonal(tag, device, layout_, layout_.view.inverses, blocks);
      }
      if (!pass.has(saves_diagonal)) continue;
      SweepPass rest = pass;
      rest.terms = pass.has(saves_b | saves_sum) ? keeps : 0;
      rest.keep = 1;
      rest.weight = -1;
      rest.to = pass.saved;
      multiply_diagonal(tag, device, layout_, layout_.view.diagonal, rest);
    }
  });
}

}  // namespace sheaf
