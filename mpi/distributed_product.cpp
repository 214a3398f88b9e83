#include "mpi/distributed_product.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf {
namespace {

Factors owned_parts(const DistributedFactors& factors) {
  Factors parts;
  for (const DistributedFactor& factor : factors)
    parts.push_back({factor.matrix.owned, factor.transposed, factor.block_height, factor.block_width});
  return parts;
}

}  // namespace

struct DistributedProduct::State {
  Communicator ranks;
  SparseProduct bulk;
};

DistributedProduct::DistributedProduct(Device& device, Communicator ranks, ProductSettings settings,
                                       bool /*gpu_aware_mpi*/)
    : state_(new State{std::move(ranks), SparseProduct(device, settings)}) {}
DistributedProduct::DistributedProduct(DistributedProduct&&) noexcept = default;
DistributedProduct& DistributedProduct::operator=(DistributedProduct&&) noexcept = default;
DistributedProduct::~DistributedProduct() = default;

DeviceRowBlockView DistributedProduct::structure(const DistributedFactors& factors) {
  if (state_->ranks.size() > 1) throw Error(Error::Cause::unsupported, "sparse products need one rank");
  state_->bulk.count(owned_parts(factors));
  return {state_->bulk.structure(owned_parts(factors))};
}

DeviceRowBlockView DistributedProduct::values(const DistributedFactors& factors) {
  return {state_->bulk.values(owned_parts(factors))};
}

void DistributedProduct::values(const DistributedFactors& factors, Scalar* owned, Scalar* /*remote*/) {
  state_->bulk.values(owned_parts(factors), owned);
}

DeviceRowBlockView DistributedProduct::multiply(const DistributedFactors& factors) {
  structure(factors);
  return values(factors);
}

DeviceRowBlockView DistributedProduct::result() const { return {state_->bulk.result()}; }
DeviceRowBlock DistributedProduct::release() { return {state_->bulk.release(), {}, {}}; }
std::size_t DistributedProduct::plan_bytes() const { return state_->bulk.plan_bytes(); }
std::size_t DistributedProduct::device_bytes() const { return state_->bulk.device_bytes(); }

}  // namespace sheaf
