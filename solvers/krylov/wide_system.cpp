#include "solvers/krylov/wide_system.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "solvers/krylov/packing_kernels.hpp"

namespace sheaf {
namespace {

/// Enough to hide the launches on a GPU; on a CPU, few enough to stay in cache.
Offset rows_per_wave(const Device& device) {
  return Offset{device.properties().processors} * (device.is_gpu() ? 32768 : 8192);
}

/// The first of `chosen` in each wave, and the end. The rank's own members make waves of about equal rows.
std::vector<Index> cut_into_waves(const Members& members, const std::vector<Index>& chosen, Offset wave_rows) {
  std::vector<Index> starts{0};
  if (members.all_spanning() > 0) starts.push_back(members.spanning);
  Offset total = 0;
  for (const Index member : std::span(chosen).subspan(members.spanning)) total += members.list[member].rows;
  const Offset target = total > 0 ? divide_up(total, divide_up(total, wave_rows)) : 0;
  Offset rows = 0;
  for (Index k = members.spanning; k < std::ssize(chosen); ++k) {
    rows += members.list[chosen[k]].rows;
    if (rows < target && k + 1 < std::ssize(chosen)) continue;
    starts.push_back(k + 1);
    rows = 0;
  }
  return starts;
}

/// As WideSystem::Wave::matrix_row.
Index first_if_consecutive(std::span<const Index> rows) {
  if (rows.empty()) return 0;
  return std::ranges::adjacent_find(rows, [](Index a, Index b) { return b != a + 1; }) == rows.end() ? rows[0] : -1;
}

/// Where the diagonal blocks of the matrix, cut at the edges of members, start in this layout; and the end.
std::vector<Index> block_starts_of(const WideLayout& layout, const Members& members, Index size, bool per_member) {
  std::vector<Index> starts{layout.rows};
  for (const WideMember& member : layout.members) {
    const auto rows = members.rows_of(member.result);
    const auto block_of = [&](Index i) { return (per_member ? i : rows[i]) / size; };
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (i == 0 || block_of(i) != block_of(i - 1)) starts.push_back(member.first_row + i);
    }
  }
  std::ranges::sort(starts);
  return starts;
}

Scalar* from_row(const Array<Scalar>& vector, Index row) { return vector.size() > 0 ? vector.data() + row : nullptr; }

WideOperators products_with(const std::shared_ptr<DistributedMatrix>& matrix) {
  return {[matrix](const Product& product) { matrix->multiply(product); }, matrix->dot_parts(),
          matrix->is_recordable()};
}

}  // namespace

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, bool gpu_aware_mpi,
                       const RowBlockView& block, const Members& members, const std::vector<Index>& chosen,
                       bool coupled, bool single)
    : device_(device),
      ranks_(ranks),
      scheme_(scheme),
      gpu_aware_mpi_(gpu_aware_mpi),
      all_rows_(block.owned.rows),
      vectors_(make_vector_kernels(device)) {
  const auto order = lay_out(members, chosen, coupled, single);
  if (!order) return;
  std::span<Wave> own = waves_;
  if (!own.empty() && own.front().is_shared) {
    own.front().part.emplace(ranks, block, std::vector<Index>(order->begin(), order->begin() + own.front().rows));
    own = own.subspan(1);
  }
  if (!is_cut_) return;
  ranks.together([&] {
    std::vector<Index> starts;
    for (const Wave& wave : own) starts.push_back(wave.first_row);
    starts.push_back(layout_.rows);
    std::vector<Submatrix> parts = Submatrix::cut(all_rows_, *order, starts);
    for (std::size_t k = 0; k < own.size(); ++k) own[k].part = std::move(parts[k]);
  });
}

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme,
                       std::span<const BatchGroup> groups, bool transposed, const Members& members,
                       const std::vector<Index>& chosen, bool coupled, bool single)
    : device_(device),
      ranks_(ranks),
      scheme_(scheme),
      is_declared_(true),
      all_rows_(Index(members.rows.size())),
      vectors_(make_vector_kernels(device)) {
  lay_out(members, chosen, coupled, single);
  ranks.together([&] { stretches_ = BatchStretch::cut(device, groups, transposed, chosen, wave_starts_); });
}

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, Index rows, LinearMap multiply)
    : device_(device), ranks_(ranks), scheme_(scheme), all_rows_(rows) {
  const bool spans = ranks.size() > 1;
  Offset all_rows = rows;
  ranks.sum(std::span(&all_rows, 1));
  ranks.together([&] {
    layout_ = {rows, {{0, rows, 0, all_rows}}, spans ? 1 : 0, nullptr, spans, true};
    waves_.push_back({.rows = rows, .solver = make_solver(ranks, layout_)});
    waves_[0].solver->set_operators(
        {.multiply = [multiply](const Product& product) { multiply(product.x, product.y); }});
  });
}

std::optional<std::vector<Index>> WideSystem::lay_out(const Members& members, const std::vector<Index>& chosen,
                                                      bool coupled, bool single) {
  const bool is_external = scheme_.preconditioner == Preconditioner::external;
  wave_starts_ = cut_into_waves(members, chosen, rows_per_wave(device_));
  is_cut_ = !is_external && ranks_.any(wave_starts_.size() > 2);
  if (!is_cut_) wave_starts_ = {0, static_cast<Index>(chosen.size())};
  const bool in_place = !ranks_.any(is_cut_ || std::ssize(chosen) < members.count() ||
                                    !std::ranges::all_of(chosen, [&](Index m) { return members.is_contiguous(m); }));
  layout_ = {.members = {}, .spanning = members.spanning, .sums = members.sums, .coupled = coupled, .single = single};
  std::vector<Index> order;
  ranks_.together([&] {
    for (const Index member : chosen) {
      const auto rows = members.rows_of(member);
      const Index first = in_place && !rows.empty() ? rows.front() : layout_.rows;
      layout_.members.push_back({first, first + static_cast<Index>(rows.size()), member, members.list[member].rows});
      layout_.rows += static_cast<Index>(rows.size());
      if (!in_place) order.insert(order.end(), rows.begin(), rows.end());
    }
    // An external preconditioner takes vectors of all the rows.
    const bool is_partial = is_external && layout_.rows < all_rows_;
    joined_ = {.rows = layout_.rows, .matrix_row = is_partial ? -1 : first_if_consecutive(order)};
    std::size_t gathered = 0;
    for (std::size_t k = 1; k < wave_starts_.size(); ++k) {
      add_wave(wave_starts_[k - 1], wave_starts_[k], order, members);
      if (is_partial) waves_.back().matrix_row = -1;
      if (waves_.back().matrix_row < 0) gathered = std::max<std::size_t>(gathered, waves_.back().rows);
    }
    const std::size_t rows = layout_.rows;
    if (scheme_.preconditioner == Preconditioner::jacobi) weights_ = {device_, "sheaf::krylov::weights", rows};
    if (scheme_.equilibrate) scales_ = {device_, "sheaf::krylov::scales", rows};
    if (joined_.matrix_row >= 0) return;
    part_rows_ = {device_, "sheaf::krylov::part_rows", order};
    part_vectors_ = {device_, "sheaf::krylov::part_vectors", 2 * gathered};
    if (!is_external) return;
    whole_vectors_ = {device_, "sheaf::krylov::reordered", 2 * std::size_t(all_rows_)};
    vectors_->fill(all_rows_, whole_vectors_.data(), 0);
  });
  if (in_place) return std::nullopt;
  return order;
}

void WideSystem::add_wave(Index first_member, Index end_member, std::span<const Index> order, const Members& members) {
  Wave wave{.first_row = waves_.empty() ? 0 : waves_.back().first_row + waves_.back().rows,
            .is_shared = !is_cut_ || (waves_.empty() && members.all_spanning() > 0)};
  WideLayout layout{
      .members = {layout_.members.begin() + first_member, layout_.members.begin() + end_member},
      .spanning = wave.is_shared ? layout_.spanning : 0,
      .sums = wave.is_shared ? layout_.sums : nullptr,
      .coupled = wave.is_shared && layout_.coupled,
      .single = is_cut_ ? end_member - first_member == 1 && !(wave.is_shared && layout_.sums) : layout_.single,
      .workspace = layout_.workspace};
  for (WideMember& member : layout.members) {
    member.first_row -= wave.first_row;
    member.end_row -= wave.first_row;
    layout.rows += member.end_row - member.first_row;
  }
  wave.rows = layout.rows;
  if (!order.empty()) wave.matrix_row = first_if_consecutive(order.subspan(wave.first_row, wave.rows));
  if (scheme_.has_factors()) {
    wave.factors.emplace(device_, scheme_,
                         scheme_.preconditioner == Preconditioner::block_jacobi
                             ? block_starts_of(layout, members, scheme_.block_size, is_declared_)
                             : std::vector<Index>{});
  }
  wave.solver = make_solver(wave.is_shared ? ranks_ : Communicator(), std::move(layout));
  waves_.push_back(std::move(wave));
}

std::unique_ptr<WideSolver> WideSystem::make_solver(const Communicator& ranks, WideLayout layout) const {
  return on_backend(
      device_, [&](auto backend) { return make_wide_solver(backend, device_, ranks, scheme_, std::move(layout)); });
}

void WideSystem::set_values(const RowBlockView& block, const MatrixSource& source) {
  for (Wave& wave : waves_) {
    if (wave.is_shared) set_values(wave, block, source);
  }
  if (!is_cut_) return;
  ranks_.together([&] {
    for (Wave& wave : waves_) {
      if (!wave.is_shared) set_values(wave, block, source);
    }
    if (joined_.solver) joined_.solver->set_operators(joined_operators());
  });
}

void WideSystem::set_values(Wave& wave, const RowBlockView& block, const MatrixSource& source) {
  const Communicator ranks = wave.is_shared ? ranks_ : Communicator();
  RowBlock extracted;
  ranks.together([&] {
    if (wave.part) extracted = wave.part->extract(block);
  });
  const RowBlockView rows = wave.part ? RowBlockView(extracted) : block;
  std::shared_ptr<DistributedMatrix> matrix;
  if (source && !wave.part) {
    wave.own_matrix.reset();
    matrix = source();
  } else {
    if (!wave.own_matrix) {
      wave.own_matrix = std::make_shared<DistributedMatrix>(device_, ranks, DistributedOptions{false, gpu_aware_mpi_});
    }
    matrix = wave.own_matrix;
    matrix->assign(rows);
  }
  ranks.together([&] {
    if (scheme_.preconditioner == Preconditioner::jacobi && wave.rows > 0) {
      std::vector<Scalar> weights = diagonal(rows.owned);
      std::ranges::transform(weights, weights.begin(), jacobi_weight<Scalar>);
      device_.transfer(from_row(weights_, wave.first_row), weights.data(), weights.size() * sizeof(Scalar));
    }
    if (wave.factors) wave.factors->set_values(rows, from_row(scales_, wave.first_row));
    set_operators(wave, products_with(matrix));
  });
}

void WideSystem::set_values(const std::shared_ptr<DistributedMatrix>& matrix) {
  ranks_.together([&] { waves_[0].solver->set_operators(products_with(matrix)); });
}

void WideSystem::set_values(const Scalar* batch_values) {
  ranks_.together([&] {
    for (std::size_t k = 0; k < waves_.size(); ++k) {
      Wave& wave = waves_[k];
      const BatchPattern* pattern = &stretches_[k].pattern();
      const Scalar* values = stretches_[k].values_in(batch_values);
      if (scheme_.preconditioner == Preconditioner::jacobi) {
        Scalar* weights = from_row(weights_, wave.first_row);
        pattern->visit_rows({RowTask::take_diagonal, values, weights});
        on_backend(device_, [&](auto backend) { make_weights(backend, device_, wave.rows, weights); });
      }
      if (wave.factors) {
        wave.factors->set_values({stretches_[k].to_host(device_, batch_values)}, from_row(scales_, wave.first_row));
      }
      set_operators(wave,
                    {.multiply = [pattern, values](const Product& product) { pattern->multiply(values, product); },
                     .recordable = true});
    }
    if (joined_.solver) joined_.solver->set_operators(joined_operators());
  });
}

void WideSystem::set_operators(Wave& wave, WideOperators operators) {
  // Joined waves cannot leave their sums to the products, and an observer should not change a result.
  if (is_cut_) operators.dot_parts = 0;
  operators.scales = from_row(scales_, wave.first_row);
  operators.weights =
      scheme_.preconditioner == Preconditioner::none ? operators.scales : from_row(weights_, wave.first_row);
  if (wave.factors && WideFactors::preconditions(scheme_)) {
    operators.precondition = [factors = &*wave.factors](const Scalar* from, Scalar* to) { factors->apply(from, to); };
  }
  wave.operators = operators;
  wave.solver->set_operators(std::move(operators));
}

WideOperators WideSystem::joined_operators() const {
  WideOperators joined{.multiply = [this](const Product& product) {
    for (const Wave& wave : waves_) {
      wave.operators.multiply({.x = product.x + wave.first_row, .y = product.y + wave.first_row, .skip = product.skip});
    }
  }};
  joined.scales = scales_.data();
  joined.weights = scheme_.preconditioner == Preconditioner::none ? joined.scales : weights_.data();
  if (WideFactors::preconditions(scheme_)) {
    joined.precondition = [this](const Scalar* from, Scalar* to) {
      for (const Wave& wave : waves_) wave.operators.precondition(from + wave.first_row, to + wave.first_row);
    };
  }
  return joined;
}

void WideSystem::solve(const SolveTask& task, const SolveHooks& hooks) {
  // Moving the image of gathered rows would cost what the product saves, and ranks must make the same exchanges.
  if (hooks.preconditioner.apply_and_multiply && ranks_.any(joined_.matrix_row < 0)) {
    SolveHooks without_product = hooks;
    without_product.preconditioner.apply_and_multiply = {};
    return solve(task, without_product);
  }
  if (!is_cut_) return solve(waves_[0], task, hooks);
  // These hooks are called on all ranks together, which only one solver over all waves can do.
  if (hooks.observer || (hooks.supervisor && layout_.coupled)) return solve_in_step(task, hooks);
  for (const Wave& wave : waves_) {
    if (wave.is_shared) solve(wave, task, hooks);
  }
  ranks_.together([&] {
    for (const Wave& wave : waves_) {
      if (!wave.is_shared) solve(wave, task, hooks);
    }
  });
}

void WideSystem::solve_in_step(const SolveTask& task, const SolveHooks& hooks) {
  if (!joined_.solver) {
    std::unique_ptr<WideSolver> solver;
    ranks_.together([&] {
      if (joined_.matrix_row < 0) part_vectors_ = {device_, "sheaf::krylov::part_vectors", 2 * part_rows_.size()};
      solver = make_solver(ranks_, layout_);
      solver->set_operators(joined_operators());
    });
    joined_.solver = std::move(solver);
  }
  solve(joined_, task, hooks);
}

void WideSystem::solve(const Wave& wave, const SolveTask& task, const SolveHooks& hooks) {
  const Scalar* b = task.columns.b;
  Scalar* x = task.columns.x;
  SolveTask part = task;
  if (wave.matrix_row >= 0) {
    part.columns = {b + wave.matrix_row, x + wave.matrix_row};
    return wave.solver->solve(part, hooks);
  }
  const Index rows = wave.rows;
  const Index* order = part_rows_.data() + wave.first_row;
  Scalar* part_b = part_vectors_.data();
  Scalar* part_x = part_b + rows;
  vectors_->gather(rows, part_b, b, order);
  if (task.settings.use_guess) vectors_->gather(rows, part_x, x, order);
  const auto publish = [&] { vectors_->scatter(rows, x, part_x, order); };
  SolveHooks reordered = hooks;
  if (hooks.preconditioner) {
    reordered.preconditioner.apply = [&](const Scalar* from, Scalar* to) {
      vectors_->scatter(rows, whole_vectors_.data(), from, order);
      hooks.preconditioner.apply(whole_vectors_.data(), whole_vectors_.data() + all_rows_);
      vectors_->gather(rows, to, whole_vectors_.data() + all_rows_, order);
    };
  }
  if (hooks.observer) {
    reordered.observer = [&](int iteration, Scalar residual_norm) {
      publish();
      hooks.observer(iteration, residual_norm);
    };
  }
  part.columns = {part_b, part_x};
  wave.solver->solve(part, reordered);
  publish();
}

std::size_t WideSystem::device_bytes() const {
  std::size_t bytes = layout_.workspace->bytes() + weights_.bytes() + scales_.bytes() + part_rows_.bytes() +
                      part_vectors_.bytes() + whole_vectors_.bytes() +
                      (joined_.solver ? joined_.solver->device_bytes() : 0);
  for (const Wave& wave : waves_) {
    bytes += wave.solver->device_bytes() + (wave.own_matrix ? wave.own_matrix->device_bytes() : 0) +
             (wave.factors ? wave.factors->device_bytes() : 0);
  }
  for (const BatchStretch& stretch : stretches_) bytes += stretch.device_bytes();
  return bytes;
}

}  // namespace sheaf
