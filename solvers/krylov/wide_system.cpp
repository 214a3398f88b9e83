#include "solvers/krylov/wide_system.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "solvers/krylov/packing_kernels.hpp"

namespace sheaf {

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, bool gpu_aware_mpi,
                       const RowBlockView& block, const Members& members, const std::vector<Index>& chosen,
                       bool coupled, bool single)
    : device_(device),
      ranks_(ranks),
      gpu_aware_mpi_(gpu_aware_mpi),
      all_rows_(block.owned.rows),
      vectors_(make_vector_kernels(device)) {
  if (auto order = lay_out(scheme, members, chosen, coupled, single)) part_.emplace(ranks, block, std::move(*order));
}

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme,
                       std::span<const BatchGroup> groups, bool transposed, const Members& members,
                       const std::vector<Index>& chosen, bool coupled, bool single)
    : device_(device), ranks_(ranks), all_rows_(Index(members.rows.size())), vectors_(make_vector_kernels(device)) {
  lay_out(scheme, members, chosen, coupled, single);
  std::vector<bool> is_chosen;
  Index member = 0;
  for (const BatchGroup& group : groups) {
    is_chosen.push_back(std::ranges::binary_search(chosen, std::exchange(member, member + group.count)));
  }
  ranks.together([&] { batch_.emplace(device, groups, transposed, is_chosen); });
}

std::optional<std::vector<Index>> WideSystem::lay_out(const Scheme& scheme, const Members& members,
                                                      const std::vector<Index>& chosen, bool coupled, bool single) {
  in_place_ = !ranks_.any(std::ssize(chosen) < members.count() ||
                          !std::ranges::all_of(chosen, [&](Index m) { return members.is_contiguous(m); }));
  WideLayout layout{.members = {}, .spanning = members.spanning, .coupled = coupled, .single = single};
  std::vector<Index> order;
  for (const Index member : chosen) {
    const auto rows = members.rows_of(member);
    const Index first = in_place_ && !rows.empty() ? rows.front() : layout.rows;
    layout.members.push_back({first, first + static_cast<Index>(rows.size()), member, members.list[member].rows});
    layout.rows += static_cast<Index>(rows.size());
    if (!in_place_) order.insert(order.end(), rows.begin(), rows.end());
  }
  ranks_.together([&] {
    part_rows_ = {device_, "sheaf::krylov::part_rows", order};
    part_vectors_ = {device_, "sheaf::krylov::part_vectors", 2 * order.size()};
    make_solver(scheme, std::move(layout));
  });
  if (in_place_) return std::nullopt;
  return order;
}

WideSystem::WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, Index rows, LinearMap multiply)
    : device_(device), ranks_(ranks), all_rows_(rows) {
  const bool spans = ranks.size() > 1;
  Offset all_rows = rows;
  ranks.sum(std::span(&all_rows, 1));
  ranks.together([&] {
    make_solver(scheme, {rows, {{0, rows, 0, all_rows}}, spans ? 1 : 0, spans, true});
    solver_->set_operators({.multiply = [multiply](const Product& product) { multiply(product.x, product.y); }});
  });
}

void WideSystem::make_solver(const Scheme& scheme, WideLayout layout) {
  scheme_ = scheme;
  solver_ = on_backend(
      device_, [&](auto backend) { return make_wide_solver(backend, device_, ranks_, scheme, std::move(layout)); });
}

void WideSystem::set_values(const RowBlockView& block, const MatrixSource& source) {
  const bool jacobi = scheme_.preconditioner == Preconditioner::jacobi;
  RowBlock extracted;
  ranks_.together([&] {
    if (part_) extracted = part_->extract(block);
  });
  const RowBlockView rows = part_ ? RowBlockView(extracted) : block;
  if (source && !part_) {
    matrix_ = source();
    owns_matrix_ = false;
  } else {
    if (!std::exchange(owns_matrix_, true)) {
      matrix_ = std::make_shared<DistributedMatrix>(device_, ranks_, DistributedOptions{false, gpu_aware_mpi_});
    }
    matrix_->assign(rows);
  }
  ranks_.together([&] {
    weights_ = {};
    if (jacobi) {
      std::vector<Scalar> weights = diagonal(rows.owned);
      std::ranges::transform(weights, weights.begin(), jacobi_weight<Scalar>);
      weights_ = {device_, "sheaf::krylov::weights", weights};
    }
    solver_->set_operators({[matrix = matrix_](const Product& product) { matrix->multiply(product); },
                            matrix_->dot_parts(), matrix_->is_recordable(), weights_.data()});
  });
}

void WideSystem::set_values(const Scalar* batch_values) {
  const bool jacobi = scheme_.preconditioner == Preconditioner::jacobi;
  ranks_.together([&] {
    const Index rows = jacobi ? batch_->rows() : 0;
    if (std::ssize(weights_) != rows) weights_ = {device_, "sheaf::krylov::weights", std::size_t(rows)};
    if (jacobi) {
      batch_->visit_rows({RowTask::take_diagonal, batch_values, weights_.data()});
      on_backend(device_, [&](auto backend) { make_weights(backend, device_, rows, weights_.data()); });
    }
    solver_->set_operators(
        {.multiply = [this, batch_values](const Product& product) { batch_->multiply(batch_values, product); },
         .recordable = true,
         .weights = weights_.data()});
  });
}

void WideSystem::solve(const SolveTask& task, const SolveHooks& hooks) {
  if (in_place_) return solver_->solve(task, hooks);
  const Scalar* b = task.columns.b;
  Scalar* x = task.columns.x;
  const LinearMap& preconditioner = hooks.preconditioner;
  const Observer& observer = hooks.observer;
  const Index rows = static_cast<Index>(part_rows_.size());
  Scalar* part_b = part_vectors_.data();
  Scalar* part_x = part_b + rows;
  vectors_->gather(rows, part_b, b, part_rows_.data());
  if (task.settings.use_guess) vectors_->gather(rows, part_x, x, part_rows_.data());
  LinearMap reordered;
  if (preconditioner) {
    ranks_.together([&] {
      if (whole_vectors_.size() == 0)
        whole_vectors_ = {device_, "sheaf::krylov::reordered", 2 * std::size_t(all_rows_)};
    });
    reordered = [&](const Scalar* from, Scalar* to) {
      vectors_->scatter(rows, whole_vectors_.data(), from, part_rows_.data());
      preconditioner(whole_vectors_.data(), whole_vectors_.data() + all_rows_);
      vectors_->gather(rows, to, whole_vectors_.data() + all_rows_, part_rows_.data());
    };
  }
  const auto publish = [&] { vectors_->scatter(rows, x, part_x, part_rows_.data()); };
  const Observer with_solution = [&](int iteration, Scalar residual_norm) {
    publish();
    observer(iteration, residual_norm);
  };
  SolveTask part = task;
  part.columns = {part_b, part_x};
  solver_->solve(part, {reordered, observer ? with_solution : Observer{}, hooks.supervisor});
  publish();
}

std::size_t WideSystem::device_bytes() const {
  return solver_->device_bytes() + (owns_matrix_ && matrix_ ? matrix_->device_bytes() : 0) + weights_.bytes() +
         part_rows_.bytes() + part_vectors_.bytes() + whole_vectors_.bytes() + (batch_ ? batch_->device_bytes() : 0);
}

}  // namespace sheaf
