// The owned part stays on its rank. The remote part's transpose has a row for each ghost, which goes
// to the ghost's owner.
#include "mpi/distributed_transpose.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/product/factors.hpp"
#include "kernels/sparse/transpose_plan.hpp"
#include "mpi/planned_block.hpp"
#include "mpi/row_shipment.hpp"

namespace sheaf {
namespace {

struct TransposedParts {
  PlannedBlock matrix;
  TransposePlan owned;
  TransposePlan leaving;
  RowShipment shipment;
  product::Assembly arrived;
};

}  // namespace

struct DistributedTranspose::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  bool gpu_aware_mpi;
  std::optional<TransposedParts> plan = {};

  TransposedParts& planned(const char* call) {
    if (!plan) reject(std::string("a transpose's ") + call + " must follow structure()");
    return *plan;
  }
};

DistributedTranspose::DistributedTranspose(Device& device, Communicator ranks, bool gpu_aware_mpi)
    : state_(new State{device.shared_from_this(), std::move(ranks), gpu_aware_mpi}) {}
DistributedTranspose::DistributedTranspose(DistributedTranspose&&) noexcept = default;
DistributedTranspose& DistributedTranspose::operator=(DistributedTranspose&&) noexcept = default;
DistributedTranspose::~DistributedTranspose() = default;

DeviceRowBlockView DistributedTranspose::structure(const DeviceRowBlockView& matrix) {
  Device& device = *state_->device;
  const Communicator& ranks = state_->ranks;
  const char* const name = "the matrix to transpose";
  TransposedParts plan;
  ranks.together([&] {
    plan.matrix = {ranks, matrix, name};
    if (state_->plan) product::check_not_result(matrix.owned, state_->plan->owned.view(), name);
  });
  state_->plan.reset();
  ranks.together([&] {
    plan.owned = {device, matrix.owned};
    if (!matrix.ghosts.empty()) plan.leaving = {device, matrix.remote};
    if (ranks.size() == 1) return;
    HaloPattern halo(ranks, matrix.owned.columns, matrix.ghosts);
    const RowShipment::Cargo cargo{plan.leaving.view(), nullptr, plan.matrix.rows().first};
    plan.shipment = {device, ranks, halo, RowShipment::Direction::to_owners, cargo, state_->gpu_aware_mpi};
    const product::Frontier none;
    plan.arrived = product::with_boundary(device, [&](auto kernels) {
      return kernels.assemble(device, {plan.matrix.columns(), plan.matrix.rows(), cargo.matrix, 0, none, none,
                                       plan.shipment.arrivals(), halo.exports()});
    });
    plan.arrived.owned = {};
  });
  state_->plan = std::move(plan);
  return result();
}

DeviceRowBlockView DistributedTranspose::values(const DeviceRowBlockView& matrix) {
  Device& device = *state_->device;
  TransposedParts& plan = state_->planned("values()");
  state_->ranks.agree();
  DeferredError error;
  error.attempt([&] {
    plan.matrix.check_values(matrix);
    plan.leaving.gather(matrix.remote.values, plan.shipment.values());
  });
  const auto transpose_owned = [&] { error.attempt([&] { plan.owned.update(matrix.owned.values); }); };
  plan.shipment.exchange(std::cref(transpose_owned));
  error.attempt([&] {
    if (plan.arrived.ghosts.empty()) return;
    Scalar* const remote = plan.arrived.remote.allocate_values(device);
    product::with_boundary(device, [&](auto kernels) {
      kernels.sum(device, plan.arrived.summation, plan.shipment.values(), nullptr, remote);
    });
  });
  error.raise(state_->ranks);
  return result();
}

DeviceRowBlockView DistributedTranspose::transpose(const DeviceRowBlockView& matrix) {
  structure(matrix);
  return values(matrix);
}

DeviceRowBlockView DistributedTranspose::result() const {
  const TransposedParts& plan = state_->planned("result()");
  return {plan.owned.view(), plan.arrived.remote, plan.arrived.ghosts};
}

DeviceRowBlock DistributedTranspose::release() {
  TransposedParts& plan = state_->planned("release()");
  DeviceRowBlock block{plan.owned.release(), std::move(plan.arrived.remote), std::move(plan.arrived.ghosts)};
  state_->plan.reset();
  return block;
}

std::size_t DistributedTranspose::device_bytes() const {
  const std::optional<TransposedParts>& plan = state_->plan;
  if (!plan) return 0;
  return plan->owned.device_bytes() + plan->leaving.device_bytes() + plan->shipment.device_bytes() +
         plan->arrived.remote.device_bytes() + plan->arrived.summation.bytes();
}

}  // namespace sheaf
