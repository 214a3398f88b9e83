#include "solvers/krylov/packed_values.hpp"

#include <bit>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/packed_upload.hpp"

namespace sheaf {

void PackedValues::add(Placement placement) {
  const Offset first_value = size_;
  const Offset first_pack = std::ssize(placement_of_pack_);
  const Index packs = divide_up(placement.count, placement.lanes);
  size_ += packs * placement.pack_size();
  if (!placement.group->is_declared()) placement_of_pack_.resize(first_pack + packs, Index(placed_.size()));
  if (packs > 0) placed_.push_back({std::move(placement), first_value, first_pack});
}

void PackedValues::allocate() {
  values_ = {device_, "sheaf::batch::values", std::size_t(size_)};
  if (!placed_.empty() && placed_.front().group->is_declared()) plan_gather();
}

void PackedValues::plan_gather() {
  const Index width = on_backend(device_, [](auto backend) { return gather_places(backend); });
  std::vector<Offset> items{0};
  std::vector<GatherRun> runs;
  std::vector<Index> sources;
  std::vector<Offset> first_values;
  for (const Placed& placed : std::exchange(placed_, {})) {
    const PatternGroup& group = *placed.group;
    const MemberPattern& pattern = group.pattern;
    const GatherRun run{.first_target = placed.first_value,
                        .pack_size = placed.pack_size(),
                        .first_source = std::ssize(sources),
                        .first_member = static_cast<Index>(first_values.size()),
                        .members = placed.count,
                        .stored = placed.stored,
                        .size = placed.stored + pattern.rows(),
                        .lane_bits = std::countr_zero(unsigned(placed.lanes))};
    sources.resize(sources.size() + run.size, -1);
    Index* source_of = sources.data() + run.first_source;
    for (Index k = 0; k < pattern.entries(); ++k) source_of[placed.places[k]] = group.value_places[k];
    for (const Index k : pattern.diagonal_entries) source_of[run.stored + pattern.columns[k]] = group.value_places[k];
    const auto starts = std::span(group.first_values).subspan(placed.first, placed.count);
    first_values.insert(first_values.end(), starts.begin(), starts.end());
    const Index bundles = divide_up(round_up(placed.count, placed.lanes), Index{gather_bundle});
    items.push_back(items.back() + Offset{bundles} * divide_up(run.size, width));
    runs.push_back(run);
  }
  items_ = {device_, "sheaf::batch::gather_items", items};
  runs_ = {device_, "sheaf::batch::gather_runs", runs};
  sources_ = {device_, "sheaf::batch::gather_sources", sources};
  first_values_ = {device_, "sheaf::batch::gather_starts", first_values};
}

void PackedValues::assign(const CsrView& matrix, bool jacobi) {
  const Offset packs = std::ssize(placement_of_pack_);
  const auto start = [&](Offset pack) {
    if (pack == packs) return size_;
    const Placed& placed = placed_[placement_of_pack_[pack]];
    return placed.first_value + (pack - placed.first_pack) * placed.pack_size();
  };
  upload_packed(device_, "sheaf::batch::pack", values_.data(), packs, start, [&](Offset pack, Scalar* values) {
    const Placed& placed = placed_[placement_of_pack_[pack]];
    const Offset lanes = placed.lanes;
    const Offset first = (pack - placed.first_pack) * lanes;
    const Index* places = placed.places.data();
    for (Offset lane = 0; lane < std::min(lanes, placed.count - first); ++lane) {
      Scalar* entries = values + lane;
      Scalar* weights = entries + placed.stored * lanes;
      read_member(
          placed.group->pattern, members_.rows_of(placed.group->members[placed.first + first + lane]), matrix, jacobi,
          [&](Index /*row*/, Index k, Scalar value) { entries[places[k] * lanes] += value; },
          [&](Index i, Scalar weight) { weights[i * lanes] = weight; });
    }
  });
}

void PackedValues::assign(const Scalar* batch_values, bool jacobi) {
  const Gather gather{items_.view(), runs_.data(),   sources_.data(), first_values_.data(),
                      batch_values,  values_.data(), size_,           jacobi};
  on_backend(device_, [&](auto backend) { gather_values(backend, device_, items_.items(), gather); });
}

std::size_t PackedValues::device_bytes() const {
  return values_.bytes() + items_.bytes() + runs_.bytes() + sources_.bytes() + first_values_.bytes();
}

}  // namespace sheaf
