#include "mpi/distributed_dense_product.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/sparse/transpose_plan.hpp"
#include "mpi/deferred_error.hpp"
#include "mpi/ghosts.hpp"

namespace sheaf {

struct DistributedDenseProduct::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  DistributedOptions options;
  DenseMultiplier multiplier;

  bool is_assigned = false;
  /// As they are multiplied, transposed or not.
  DeviceCsrView owned = {};
  DeviceCsrView remote = {};
  TransposePlan owned_transpose = {};
  TransposePlan remote_transpose = {};
  /// Takes the rows of X that neighbours need; or for the transpose, adds up the rows of Y that they send.
  DeviceCsr exports = {};
  HaloPattern pattern = {};
  /// Its values are row-major, with `width` columns.
  DeviceHalo halo = {};
  Index width = 0;

  void plan(const DeviceRowBlockView& block) {
    const Csr selection = select_exports(pattern, block.owned.columns);
    const Csr rows = options.transposed ? transpose(selection) : selection;
    if (pattern.exports().empty()) {
      exports = {};
    } else {
      const char* label = "sheaf::spmm::exports";
      exports = {rows.columns,
                 {*device, label, rows.row_starts},
                 {*device, label, rows.column_indices},
                 {*device, label, rows.values}};
    }
    width = 0;
    if (!options.transposed) return;
    owned_transpose = {*device, block.owned};
    remote_transpose = {*device, block.remote};
  }

  void size_halo(Index columns) {
    if (columns == width) return;
    width = 0;
    halo = {};
    halo = {*device, pattern, options.gpu_aware_mpi,
            options.transposed ? DeviceHalo::Direction::to_owners : DeviceHalo::Direction::to_ghosts, columns};
    width = columns;
  }
};

DistributedDenseProduct::DistributedDenseProduct(Device& device, Communicator ranks, DistributedOptions options)
    : state_(new State{device.shared_from_this(), std::move(ranks), options, DenseMultiplier(device)}) {}
DistributedDenseProduct::DistributedDenseProduct(DistributedDenseProduct&&) noexcept = default;
DistributedDenseProduct& DistributedDenseProduct::operator=(DistributedDenseProduct&&) noexcept = default;
DistributedDenseProduct::~DistributedDenseProduct() = default;

void DistributedDenseProduct::assign(const DeviceRowBlockView& block, bool same_pattern) {
  State& state = *state_;
  const bool keeps_plans = std::exchange(state.is_assigned, false) && same_pattern;
  state.ranks.together([&] {
    if (!keeps_plans) state.pattern = HaloPattern(state.ranks, block.owned.columns, block.ghosts);
    check_remote_part(block);
    if (!keeps_plans) state.plan(block);
    const auto take = [&](DeviceCsrView& target, const DeviceCsrView& part, TransposePlan& plan) {
      if (part.entries > 0 && part.values == nullptr) reject("a matrix for products needs values");
      if (keeps_plans && part.entries != target.entries)
        reject("a matrix that was to keep its pattern has other sizes");
      target = state.options.transposed ? plan.update(part.values) : part;
    };
    take(state.owned, block.owned, state.owned_transpose);
    take(state.remote, block.remote, state.remote_transpose);
  });
  state.is_assigned = true;
}

void DistributedDenseProduct::multiply(const DenseProduct& product) {
  State& state = *state_;
  if (!state.is_assigned) reject("a product needs a matrix that has been assigned");
  if (state.ranks.size() == 1) return state.multiplier.multiply(state.owned, product);
  const Index columns = product.columns;
  std::array<Offset, 2> extremes{columns, -Offset{columns}};
  state.ranks.maximum(extremes);
  if (extremes[0] != -extremes[1]) reject("the ranks' dense matrices have different numbers of columns");
  StridedProduct whole{};
  state.ranks.together([&] {
    whole = checked_product(product, state.owned.rows, state.owned.columns);
    state.size_halo(columns);
  });
  if (columns == 0) return;

  const bool transposed = state.options.transposed;
  DeferredError error;
  const auto attempt = [&](const DeviceCsrView& matrix, const StridedProduct& operands) {
    error.attempt([&] { state.multiplier.multiply_strided(matrix, operands); });
  };
  attempt(transposed ? state.remote : state.exports.view(), {whole.x, {state.halo.outgoing(), columns, 1}, columns});
  const auto multiply_owned = [&] { attempt(state.owned, whole); };
  state.halo.exchange(std::cref(multiply_owned));
  if (state.halo.received() != nullptr) {
    attempt(transposed ? state.exports.view() : state.remote,
            {{state.halo.received(), columns, 1}, whole.y, columns, whole.alpha, 1});
  }
  error.raise(state.ranks);
}

std::size_t DistributedDenseProduct::device_bytes() const {
  const State& state = *state_;
  return state.multiplier.device_bytes() + state.owned_transpose.device_bytes() +
         state.remote_transpose.device_bytes() + state.exports.device_bytes() + state.halo.device_bytes();
}

}  // namespace sheaf
