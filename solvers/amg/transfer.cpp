#include "solvers/amg/transfer.hpp"

#include <algorithm>
#include <numeric>

#include "solvers/amg/candidates.hpp"
#include "solvers/amg/spectrum.hpp"

namespace sheaf::amg {
namespace {

/// A level with more of the rows of the one before is not worth making.
constexpr Scalar most_rows_kept = 0.85;

/// Over the spectral radius: 4/3, and as much again as the estimate is too high.
constexpr Scalar damping = 1.45;

/// How many ranks a level of this many rows should lie on.
Offset ranks_for(const Context& context, Offset rows) {
  const HierarchySettings& settings = context.settings;
  if (rows <= settings.coarsest_rows) return 1;
  const bool has_gpu = context.ranks.any(context.device->is_gpu());
  const Offset rows_per_rank = settings.rows_per_rank > 0 ? settings.rows_per_rank : has_gpu ? 50000 : 500;
  return std::max<Offset>(1, rows / rows_per_rank);
}

/// The first level has most of the entries, and a fourth parent there costs more time and memory than it saves in
/// iterations. Coarse levels fill in if they shrink slowly, as they do along lines, for which two are enough.
int parents_for(const LevelMatrix& fine, Offset aggregates) {
  constexpr Offset small_aggregate = 6;
  if (fine.number() == 0) return 3;
  return aggregates * small_aggregate * fine.level().block_size > fine.level().global_rows ? 2 : max_parents;
}

}  // namespace

void Transfer::Values::allocate(Device& device, const char* label, const DeviceRowBlockView& pattern) {
  if (owned.size() == 0) owned = {device, label, std::size_t(pattern.owned.entries)};
  if (remote.size() == 0) remote = {device, label, std::size_t(pattern.remote.entries)};
}

DeviceRowBlockView Transfer::Values::in(DeviceRowBlockView pattern) const {
  pattern.owned.values = owned.data();
  pattern.remote.values = remote.data();
  return pattern;
}

Transfer::Transfer(Context& context)
    : context_(&context),
      restrictor_(*context.device, context.ranks, context.settings.gpu_aware_mpi),
      product_(*context.device, context.ranks, {}, context.settings.gpu_aware_mpi) {}

// The global numbers stay, so gathering is only another split of the prolongator's columns.
void Transfer::gather(Aggregates& aggregates, const LevelMatrix& fine, Offset global_count) {
  const Communicator& ranks = context_->ranks;
  Device& device = *context_->device;
  const Offset wanted = ranks_for(*context_, global_count * fine.candidates().count);
  Offset holders = aggregates.owned > 0 ? 1 : 0;
  ranks.sum({&holders, 1});
  if (wanted > 1 && wanted >= holders) return;
  is_gathered_ = true;

  // The holders are evenly spaced among the ranks, from rank 0, and so near their aggregates' nodes.
  const auto first_of = [&](Offset rank) {
    return divide_up<Offset>(rank * wanted, ranks.size()) * global_count / wanted;
  };
  const Offset first = first_of(ranks.rank());
  const Offset end = first_of(ranks.rank() + 1);
  std::vector<Offset> known(aggregates.owned);
  std::iota(known.begin(), known.end(), ranks.sum_before(aggregates.owned));
  known.insert(known.end(), aggregates.ghosts.begin(), aggregates.ghosts.end());
  const auto is_foreign = [&](Offset aggregate) { return aggregate < first || aggregate >= end; };
  std::vector<Offset> ghosts;
  std::ranges::copy_if(known, std::back_inserter(ghosts), is_foreign);
  std::ranges::sort(ghosts);
  std::vector<Index> numbers(known.size());
  std::ranges::transform(known, numbers.begin(), [&](Offset aggregate) {
    return static_cast<Index>(is_foreign(aggregate)
                                  ? end - first + (std::ranges::lower_bound(ghosts, aggregate) - ghosts.begin())
                                  : aggregate - first);
  });
  ranks.together([&] {
    const Array<Index> table(device, "sheaf::amg::gathered", numbers);
    Array<Index> of_node = with_stage<Aggregation>(*context_, [&](auto stage) {
      return stage.look_up(device, table.data(), aggregates.of_node.data(), Offset(aggregates.of_node.size()));
    });
    aggregates = {std::move(of_node), static_cast<Index>(end - first), std::move(ghosts)};
  });
}

DistributedFactors Transfer::factors(const LevelMatrix& fine) const {
  const int height = fine.level().block_size;
  const int width = fine.candidates().count;
  const DistributedFactor prolongator{prolongator_values_.in(prolongator_), false, height, width};
  // With a transposed factor each rank multiplies its own fine rows, instead of sending them to the few.
  return {is_gathered_ ? transposed(prolongator) : DistributedFactor{restrictor_.result(), false, width, height},
          {fine.level().matrix, false, height, height},
          prolongator};
}

bool Transfer::structure(LevelMatrix& fine, const StrengthGraph& graph) {
  const Communicator& ranks = context_->ranks;
  Device& device = *context_->device;
  const int height = fine.level().block_size;
  const int width = fine.candidates().count;
  Aggregates aggregates = with_stage<Aggregation>(
      *context_, [&](auto stage) { return stage.aggregate(device, graph, fine.nodes(), fine.node_halo()); });
  Offset count = aggregates.owned;
  ranks.sum({&count, 1});
  if (count == 0 || static_cast<Scalar>(count * width) > most_rows_kept * static_cast<Scalar>(fine.level().global_rows))
    return false;
  if (ranks.size() > 1) gather(aggregates, fine, count);

  const Ghosts coarse(device, ranks, aggregates.owned, aggregates.ghosts, context_->settings.gpu_aware_mpi);
  if (!fine.is_plain()) {
    triangles_ = with_stage<CandidateKernels>(*context_, [&](auto stage) {
      return stage.factor(device, fine.rows(), height, fine.candidates(), aggregates.of_node.data(), coarse);
    });
  }
  // Irregular graphs can fill in so much that the coarse level has more blocks than the fine one.
  for (int parents = context_->is_smoothed ? parents_for(fine, count) : 1;; --parents) {
    ranks.together([&] {
      prolongator_ = with_stage<Prolongator>(
          *context_, [&](auto stage) { return stage.structure(device, graph, aggregates, parents, height, width); });
    });
    prolongator_.ghosts = coarse.widened(width);
    restrictor_.structure(prolongator_);
    const DeviceRowBlockView made = product_.structure(factors(fine));
    Offset entries = Offset{made.owned.entries} + made.remote.entries;
    ranks.sum({&entries, 1});
    if (parents == 1 || entries * height * height <= fine.level().global_entries * width * width) break;
  }
  aggregates_ = std::move(aggregates.of_node);
  return true;
}

DeviceRowBlockView Transfer::values(LevelMatrix& fine) {
  Device& device = *context_->device;
  Level& level = fine.level();
  const Smoothing smoothing{fine.rows(),
                            level.block_size,
                            level.inverse_diagonal,
                            context_->is_smoothed ? damping / level.spectral_radius : 0,
                            aggregates_.data(),
                            fine.candidates(),
                            triangles_.data(),
                            fine.shape()};
  is_restrictor_released_ = context_->ranks.any(is_restrictor_released_);
  if (is_restrictor_released_) restrictor_.structure(prolongator_);
  is_restrictor_released_ = false;
  const DeviceRowBlockView pattern = coarse_pattern_ ? coarse_pattern_->view() : product_.result();
  context_->ranks.together([&] {
    prolongator_values_.allocate(device, "sheaf::amg::prolongator", prolongator_);
    coarse_values_.allocate(device, "sheaf::amg::coarse_values", pattern);
  });
  with_stage<Prolongator>(*context_, [&](auto stage) {
    stage.values(device, smoothing, prolongator_, prolongator_values_.owned.data(), prolongator_values_.remote.data());
  });
  level.prolongator = prolongator_values_.in(prolongator_);
  level.restrictor = restrictor_.values(level.prolongator);
  if (coarse_pattern_) product_.structure(factors(fine));
  product_.values(factors(fine), coarse_values_.owned.data(), coarse_values_.remote.data());
  if (coarse_pattern_) product_.release();
  const DeviceRowBlockView coarse = coarse_values_.in(pattern);
  with_stage<Spectrum>(*context_, [&](auto stage) {
    stage.mend_diagonal(device, coarse.owned, coarse_values_.owned.data(), fine.candidates().count,
                        level.restrictor.owned, level.inverse_diagonal);
  });
  return coarse;
}

void Transfer::release(LevelPart part) {
  if (part == LevelPart::matrix) coarse_values_ = {};
  if (part == LevelPart::prolongator) prolongator_values_ = {};
  if (part == LevelPart::restrictor && !std::exchange(is_restrictor_released_, true)) restrictor_.release();
}

void Transfer::keep_no_plan() {
  if (!coarse_pattern_) coarse_pattern_ = product_.release();
}

std::size_t Transfer::device_bytes() const {
  return aggregates_.bytes() + triangles_.bytes() + prolongator_.device_bytes() + restrictor_.device_bytes() +
         product_.device_bytes() + prolongator_values_.bytes() + coarse_values_.bytes() +
         (coarse_pattern_ ? coarse_pattern_->device_bytes() : 0);
}

}  // namespace sheaf::amg
