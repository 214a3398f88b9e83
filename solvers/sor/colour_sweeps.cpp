#include "solvers/sor/colour_sweeps.hpp"

#include <limits>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/dense/vector_kernels.hpp"
#include "kernels/sparse/device_blocks.hpp"

namespace sheaf {
namespace {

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
  execute(sor::PassList(layout_, operands, run, z, z + size).passes(), z + 2 * size);
}

void ColourSweeps::execute(std::span<const SweepPass> passes, Scalar* spare) const {
  using namespace sweep_terms;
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
