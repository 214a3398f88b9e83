// The result is the bulk, which is the product of the factors' owned parts, plus the boundary's terms.
#include "mpi/distributed_product.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/product/factors.hpp"
#include "kernels/product/sparse_sum.hpp"
#include "mpi/boundary_product.hpp"
#include "mpi/distributed_transpose.hpp"

namespace sheaf {
namespace {

using product::name_of;

Factors owned_parts(const DistributedFactors& factors) {
  Factors parts;
  for (const DistributedFactor& factor : factors)
    parts.push_back({factor.matrix.owned, factor.transposed, factor.block_height, factor.block_width});
  return parts;
}

/// Tells the number of factors, and which are transposed.
Offset form_of(const DistributedFactors& factors) {
  product::check_count(factors.size());
  Offset form = 1;
  for (const DistributedFactor& factor : factors) form = 2 * form + (factor.transposed ? 1 : 0);
  return form;
}

void check_splits(const DistributedFactors& factors) {
  for (std::size_t i = 1; i < factors.size(); ++i) {
    const DeviceCsrView& left = factors[i - 1].matrix.owned;
    const DeviceCsrView& right = factors[i].matrix.owned;
    const Index columns = factors[i - 1].transposed ? left.rows : left.columns;
    const Index rows = factors[i].transposed ? right.columns : right.rows;
    if (rows == columns) continue;
    reject(name_of(i) + " has " + std::to_string(rows) + " of its rows here, but the one before it has " +
           std::to_string(columns) + " of its columns");
  }
}

/// A product on several ranks, from structure() on.
struct ProductPlan {
  ProductPlan(Device& device, ProductSettings settings) : bulk(device, settings), sum(device) {}

  Offset form = 0;
  std::vector<PlannedBlock> given;
  /// For the transposed factors but the first, whose rows must be at their owners to be fetched.
  std::array<std::optional<DistributedTranspose>, 3> transposes;
  SparseProduct bulk;
  std::optional<BoundaryProduct> boundary;
  SparseSum sum;
  DeviceRowBlock result;

  DistributedFactors with_transposes(DistributedFactors factors) const {
    for (std::size_t i = 0; DistributedFactor & factor : factors) {
      if (const auto& made = transposes[i++]) factor = {made->result(), false, factor.block_width, factor.block_height};
    }
    return factors;
  }

  void values(Device& device, const Communicator& ranks, const DistributedFactors& factors, bool is_own, Scalar* owned,
              Scalar* remote) {
    ranks.together([&] {
      if (form_of(factors) != form) reject("a product has other factors than structure() saw");
      for (std::size_t i = 0; i < factors.size(); ++i) given[i].check_values(factors[i].matrix);
      if (is_own) {
        owned = result.owned.allocate_values(device);
        remote = result.remote.allocate_values(device);
      }
      if ((result.owned.view().entries > 0 && owned == nullptr) || (!result.ghosts.empty() && remote == nullptr))
        reject("a product was given no array for its values");
    });
    for (std::size_t i = 0; i < transposes.size(); ++i) {
      if (auto& transpose = transposes[i]) transpose->values(factors[i].matrix);
    }
    DeferredError error;
    DistributedFactors plain;
    error.attempt([&] { plain = with_transposes(factors); });
    DeviceCsrView own_terms;
    const auto multiply_bulk = [&] {
      own_terms = bulk.result();
      if (own_terms.entries < result.owned.view().entries) {
        own_terms = bulk.values(owned_parts(plain));
      } else {
        bulk.values(owned_parts(plain), owned);
        own_terms.values = owned;
      }
    };
    boundary->values(plain, remote, error, std::cref(multiply_bulk));
    error.attempt([&] { sum.values(1, own_terms, 1, boundary->terms().owned, owned); });
    error.raise(ranks);
  }
};

}  // namespace

struct DistributedProduct::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  ProductSettings settings;
  bool gpu_aware_mpi;
  /// All that one rank needs.
  SparseProduct alone;
  std::unique_ptr<ProductPlan> plan = {};

  bool is_alone() const { return ranks.size() == 1; }
  ProductPlan& planned(const char* call) const {
    if (!plan) reject(std::string("a product's ") + call + " must follow structure()");
    return *plan;
  }

  std::unique_ptr<ProductPlan> make_plan(const DistributedFactors& factors) {
    std::unique_ptr<ProductPlan> next;
    ranks.together([&] {
      next = std::make_unique<ProductPlan>(*device, settings);
      next->form = form_of(factors);
      check_splits(factors);
      for (std::size_t i = 0; plan && i < factors.size(); ++i)
        product::check_not_result(factors[i].matrix.owned, plan->result.owned, name_of(i));
    });
    plan.reset();
    std::array forms{next->form, -next->form};
    ranks.maximum(forms);
    if (forms[0] != -forms[1]) reject("the ranks differ in a product's number of factors, or in which are transposed");
    for (std::size_t i = 0; i < factors.size(); ++i) next->given.emplace_back(ranks, factors[i].matrix, name_of(i));

    std::vector<PlannedBlock> blocks = next->given;
    for (std::size_t i = 1; i < factors.size(); ++i) {
      if (!factors[i].transposed) continue;
      DistributedTranspose& transpose = next->transposes[i].emplace(*device, ranks, gpu_aware_mpi);
      blocks[i] = {ranks, transpose.structure(factors[i].matrix), name_of(i)};
    }
    const DistributedFactors plain = next->with_transposes(factors);
    next->bulk.count(owned_parts(plain));
    next->bulk.structure(owned_parts(plain));
    product::Assembly& terms = next->boundary.emplace(*device, ranks, plain, blocks, settings, gpu_aware_mpi).terms();
    next->sum.count(next->bulk.result(), terms.owned);
    next->sum.structure(next->bulk.result(), terms.owned);
    next->result = {next->sum.release(), std::move(terms.remote), std::move(terms.ghosts)};
    return next;
  }
};

DistributedProduct::DistributedProduct(Device& device, Communicator ranks, ProductSettings settings, bool gpu_aware_mpi)
    : state_(new State{device.shared_from_this(), std::move(ranks), settings, gpu_aware_mpi,
                       SparseProduct(device, settings)}) {}
DistributedProduct::DistributedProduct(DistributedProduct&&) noexcept = default;
DistributedProduct& DistributedProduct::operator=(DistributedProduct&&) noexcept = default;
DistributedProduct::~DistributedProduct() = default;

DeviceRowBlockView DistributedProduct::structure(const DistributedFactors& factors) {
  if (state_->is_alone()) {
    for (std::size_t i = 0; i < factors.size(); ++i) {
      if (!factors[i].matrix.ghosts.empty()) reject(name_of(i) + " has ghost columns, but there is no other rank");
    }
    state_->alone.count(owned_parts(factors));
    return {state_->alone.structure(owned_parts(factors))};
  }
  std::unique_ptr<ProductPlan> plan;
  state_->ranks.together([&] { plan = state_->make_plan(factors); });
  state_->plan = std::move(plan);
  return result();
}

DeviceRowBlockView DistributedProduct::values(const DistributedFactors& factors) {
  if (state_->is_alone()) return {state_->alone.values(owned_parts(factors))};
  state_->planned("values()").values(*state_->device, state_->ranks, factors, true, nullptr, nullptr);
  return result();
}

void DistributedProduct::values(const DistributedFactors& factors, Scalar* owned, Scalar* remote) {
  if (state_->is_alone()) return state_->alone.values(owned_parts(factors), owned);
  state_->planned("values()").values(*state_->device, state_->ranks, factors, false, owned, remote);
}

DeviceRowBlockView DistributedProduct::multiply(const DistributedFactors& factors) {
  structure(factors);
  return values(factors);
}

DeviceRowBlockView DistributedProduct::result() const {
  if (state_->is_alone()) return {state_->alone.result()};
  return state_->planned("result()").result;
}

DeviceRowBlock DistributedProduct::release() {
  if (state_->is_alone()) return {state_->alone.release(), {}, {}};
  DeviceRowBlock block = std::move(state_->planned("release()").result);
  state_->plan.reset();
  return block;
}

std::size_t DistributedProduct::plan_bytes() const {
  const ProductPlan* const plan = state_->plan.get();
  if (plan == nullptr) return state_->alone.plan_bytes();
  std::size_t bytes = plan->bulk.device_bytes() + plan->boundary->device_bytes() + plan->sum.plan_bytes();
  for (const auto& transpose : plan->transposes) bytes += transpose ? transpose->device_bytes() : 0;
  return bytes;
}

std::size_t DistributedProduct::device_bytes() const {
  return state_->plan ? plan_bytes() + state_->plan->result.device_bytes() : state_->alone.device_bytes();
}

}  // namespace sheaf
