#include "solvers/krylov/packed_factors.hpp"

#include <bit>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf {

using namespace krylov;

namespace {

/// Returns the size of the largest block.
Index add_ranges(const MemberPattern& pattern, std::vector<RowRange>& ranges) {
  const std::vector<Index>& starts = pattern.block_starts;
  Index largest = 0;
  for (std::size_t block = 0; block < starts.size(); ++block) {
    const Index size = (block + 1 < starts.size() ? starts[block + 1] : pattern.rows()) - starts[block];
    ranges.insert(ranges.end(), size, {std::uint16_t(starts[block]), std::uint16_t(size)});
    largest = std::max(largest, size);
  }
  return largest;
}

/// With the diagonal.
Index band_width(const CsrView& matrix) {
  Index below = 0;
  Index above = 0;
  for (Index row = 0; row < matrix.rows; ++row) {
    for (const Index column : matrix.columns_of(row)) {
      below = std::max(below, row - column);
      above = std::max(above, column - row);
    }
  }
  return below + above + 1;
}

}  // namespace

FactorRun PackedFactors::add(Placement& placement, Offset first_value, SweepShape sweeps) {
  FactorRun run{.first_value = first_value, .values_per_pack = placement.pack_size()};
  if (!scheme_.has_factors()) return run;
  const MemberPattern& pattern = placement.group->pattern;
  const Index rows = pattern.rows();
  const CsrView view{rows, rows, pattern.row_starts.data(), pattern.columns.data()};
  const std::vector<Index> firsts = first_of_repeats(view);
  for (Index k = 0; k < pattern.entries(); ++k) placement.places[k] = placement.places[firsts[k]];
  SortedPattern sorted = sort_pattern(view);
  for (FactorEntry& entry : sorted.entries) entry.source = entry.source < 0 ? -1 : placement.places[entry.source];

  FactorPlace& place = run.place;
  place = {size_, narrow(planned_.updates.size() + planned_.ranges.size(), "entries of preconditioners' tables")};
  if (scheme_.has_triangles()) {
    std::vector<Update> updates;
    if (scheme_.sweeps(SorSweep::forward)) place.size = schedule_sweep(sorted, false, sweeps, 0, updates);
    place.lower_updates = static_cast<Index>(updates.size());
    if (scheme_.sweeps(SorSweep::backward)) place.size = schedule_sweep(sorted, true, sweeps, place.size, updates);
    place.updates = static_cast<Index>(updates.size());
    planned_.updates.insert(planned_.updates.end(), updates.begin(), updates.end());
  } else if (scheme_.preconditioner == Preconditioner::block_jacobi) {
    place.size = add_ranges(pattern, planned_.ranges) * rows;
  }

  const Offset per_member = Offset{place.size} + (scheme_.equilibrate ? rows : 0);
  run.factors_per_pack = round_up<Offset>(per_member * placement.lanes, placement.alignment);
  run.stored = placement.stored;
  run.rows = rows;
  run.lanes = placement.lanes;
  run.first_index = std::ssize(planned_.indices);
  run.first_entry = std::ssize(planned_.entries);
  // A short buffer leaves a GPU's scratch to the cache, which the tables need.
  const auto ring = static_cast<Index>(std::bit_ceil(unsigned(band_width(view))));
  run.buffer_mask = ring < rows ? ring - 1 : -1;
  largest_buffer_ = std::max(largest_buffer_, std::min(ring, rows));

  const Index packs = divide_up(placement.count, placement.lanes);
  for (Index pack = 0; pack < packs; ++pack) planned_.packs.push_back({Index(planned_.runs.size()), pack});
  planned_.runs.push_back(run);
  planned_.indices.insert(planned_.indices.end(), sorted.starts.begin(), sorted.starts.end());
  planned_.indices.insert(planned_.indices.end(), sorted.diagonals.begin(), sorted.diagonals.end());
  planned_.entries.insert(planned_.entries.end(), sorted.entries.begin(), sorted.entries.end());
  size_ += packs * run.factors_per_pack;
  return run;
}

void PackedFactors::allocate() {
  const auto planned = std::exchange(planned_, {});
  constexpr const char* label = "sheaf::batch::factor_tables";
  packs_ = {device_, label, planned.packs};
  runs_ = {device_, label, planned.runs};
  indices_ = {device_, label, planned.indices};
  entries_ = {device_, label, planned.entries};
  updates_ = {device_, label, planned.updates};
  ranges_ = {device_, label, planned.ranges};
  factors_ = {device_, "sheaf::batch::factors", std::size_t(size_)};
}

void PackedFactors::refresh(PackedValues& values) {
  const FactorWork work{scheme_,        Index(packs_.size()), largest_buffer_, values.size(),
                        packs_.data(),  runs_.data(),         indices_.data(), entries_.data(),
                        ranges_.data(), values.data(),        factors_.data()};
  on_backend(device_, [&](auto backend) { make_factors(backend, device_, work); });
}

std::size_t PackedFactors::device_bytes() const {
  return packs_.bytes() + runs_.bytes() + indices_.bytes() + entries_.bytes() + updates_.bytes() + ranges_.bytes() +
         factors_.bytes();
}

}  // namespace sheaf
