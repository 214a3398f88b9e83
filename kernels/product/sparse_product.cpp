#include "kernels/product/sparse_product.hpp"

#include <array>

#include "kernels/backend/error.hpp"
#include "kernels/product/operand.hpp"
#include "kernels/product/shapes.hpp"

namespace sheaf {
namespace {

using namespace product;

/// A product is `spoilt` if its engine has thrown while preparing.
enum class Stage { none, counted, structured, spoilt, prepared };

/// One product, from count() on.
struct Progress {
  Stage stage = Stage::none;
  /// Only their sizes are used.
  Factors counted;
  Mask mask;
  Offset entries = 0;
  /// Of the result's blocks.
  int height = 1;
  int width = 1;
  /// Both are empty if no two entries meet.
  std::vector<Operand> operands;
  std::unique_ptr<Engine> engine;
  /// Of the result's block rows, until structure().
  Array<Index> row_starts;
  /// Empty if they are 1 by 1.
  DeviceCsr result_blocks;
  DeviceCsr result;

  std::vector<Blocks> patterns(const Factors& factors) const {
    std::vector<Blocks> chain;
    chain.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) chain.push_back(operands[i].pattern(factors[i]));
    return chain;
  }

  void require(Stage least, const char* call) const {
    if (stage >= least) return;
    reject(std::string("a product's ") + call + " must follow " +
           (least == Stage::counted ? "count()" : "structure()"));
  }

  /// The pattern of the result's blocks.
  DeviceCsr list_blocks(Device& device, const Factors& factors) {
    if (mask) return with_shapes(device, [&](auto shapes) { return shapes.compress(device, *mask, height, width); });
    const Index rows = rows_of(factors.front()) / height;
    Array<Index> starts = std::move(row_starts);
    if (!engine) starts = {device, "sheaf::product::starts", std::vector<Index>(std::size_t(rows) + 1)};
    Array<Index> columns(device, "sheaf::product::columns", entries / height / width);
    if (engine) engine->structure(patterns(factors), starts.data(), columns.data());
    return {columns_of(factors.back()) / width, std::move(starts), std::move(columns)};
  }
};

}  // namespace

struct SparseProduct::State {
  std::shared_ptr<Device> device;
  ProductSettings settings;
  Progress progress = {};
};

SparseProduct::SparseProduct(Device& device, ProductSettings settings)
    : state_(new State{device.shared_from_this(), settings}) {}
SparseProduct::SparseProduct(SparseProduct&&) noexcept = default;
SparseProduct& SparseProduct::operator=(SparseProduct&&) noexcept = default;
SparseProduct::~SparseProduct() = default;

Offset SparseProduct::count(const Factors& factors, const Mask& mask) {
  Device& device = *state_->device;
  check_shapes(factors, mask);
  for (std::size_t i = 0; i < factors.size(); ++i)
    check_not_result(factors[i].matrix, state_->progress.result, name_of(i));
  if (mask) check_not_result(*mask, state_->progress.result, "a product's mask");
  state_->progress = {};
  Progress next;
  next.counted = factors;
  next.mask = mask;
  next.entries = mask ? mask->entries : 0;
  if (!has_empty_factor(factors) && (!mask || mask->entries > 0)) {
    const std::vector<int> sizes = agree_on_blocks(device, factors, mask);
    next.height = sizes.front();
    next.width = sizes.back();
    for (std::size_t i = 0; i < factors.size(); ++i)
      next.operands.emplace_back(device, factors[i], sizes[i], sizes[i + 1]);
    const std::size_t workspace = workspace_for(factors, state_->settings);
    next.engine = on_backend(device, [&](auto tag) {
      return make_engine(tag, device, next.patterns(factors), mask.has_value(), workspace);
    });
  }
  if (next.engine && !mask) {
    const Index rows = rows_of(factors.front()) / next.height;
    next.row_starts = {device, "sheaf::product::starts", std::size_t(rows) + 1};
    next.entries = next.engine->count(next.patterns(factors), next.row_starts.data()) * next.height * next.width;
    if (next.entries == 0) {
      next.engine.reset();
      next.operands.clear();
    }
  }
  next.stage = Stage::counted;
  state_->progress = std::move(next);
  return state_->progress.entries;
}

const DeviceCsrView& SparseProduct::structure(const Factors& factors) {
  Device& device = *state_->device;
  state_->progress.require(Stage::counted, "structure()");
  check_unchanged(factors, state_->progress.counted);
  if (state_->progress.stage >= Stage::structured) return result();
  narrow(state_->progress.entries, "entries of a sparse product");
  Progress next = std::exchange(state_->progress, {});
  next.result = next.list_blocks(device, factors);
  if (next.height * next.width > 1) {
    next.result_blocks = std::move(next.result);
    const Blocks blocks{next.result_blocks.view(), next.height, next.width};
    next.result = with_shapes(device, [&](auto shapes) { return shapes.expand(device, blocks); });
  }
  next.stage = Stage::structured;
  state_->progress = std::move(next);
  return result();
}

void SparseProduct::values(const Factors& factors, Scalar* into) {
  Device& device = *state_->device;
  Progress& progress = state_->progress;
  progress.require(Stage::structured, "values()");
  check_unchanged(factors, progress.counted);
  check_values(factors);
  if (progress.entries > 0 && into == nullptr) reject("a product was given no array for its values");
  for (std::size_t i = 0; progress.engine && i < factors.size(); ++i) {
    if (into == factors[i].matrix.values)
      reject("the values of " + name_of(i) + " cannot be overwritten by the product");
  }
  if (!progress.engine)
    return with_shapes(device, [&](auto shapes) { shapes.clear(device, into, 1, progress.entries, progress.entries); });

  if (progress.stage == Stage::spoilt) {
    SparseProduct again(device, state_->settings);
    again.count(factors, progress.mask ? Mask(progress.result.view()) : std::nullopt);
    again.structure(factors);
    progress.operands = std::move(again.state_->progress.operands);
    progress.engine = std::move(again.state_->progress.engine);
  }

  std::array<Blocks, 3> operands;
  const Chain chain(operands.data(), factors.size());
  for (std::size_t i = 0; i < factors.size(); ++i) operands[i] = progress.operands[i].pattern(factors[i]);
  const bool gathers = progress.engine->gathers(chain);
  for (std::size_t i = 0; i < factors.size(); ++i)
    operands[i] = progress.operands[i].with_values(device, factors[i], i == 0 && gathers);
  const bool has_blocks = progress.height * progress.width > 1;
  const Blocks blocks{(has_blocks ? progress.result_blocks : progress.result).view(), progress.height, progress.width};
  if (progress.stage != Stage::prepared) {
    progress.stage = Stage::spoilt;
    progress.engine->prepare_values(chain, blocks, progress.mask.has_value());
    progress.stage = Stage::prepared;
  }
  progress.engine->values(chain, blocks, into);
}

const DeviceCsrView& SparseProduct::values(const Factors& factors) {
  state_->progress.require(Stage::structured, "values()");
  check_unchanged(factors, state_->progress.counted);
  check_values(factors);
  values(factors, state_->progress.result.allocate_values(*state_->device));
  return result();
}

const DeviceCsrView& SparseProduct::multiply(const Factors& factors, const Mask& mask) {
  check_values(factors);
  count(factors, mask);
  structure(factors);
  return values(factors);
}

const DeviceCsrView& SparseProduct::result() const {
  state_->progress.require(Stage::structured, "result()");
  return state_->progress.result.view();
}

DeviceCsr SparseProduct::release() {
  state_->progress.require(Stage::structured, "release()");
  return std::exchange(state_->progress, {}).result;
}

std::size_t SparseProduct::plan_bytes() const {
  const Progress& progress = state_->progress;
  std::size_t bytes = progress.row_starts.bytes() + progress.result_blocks.device_bytes();
  for (const Operand& operand : progress.operands) bytes += operand.bytes();
  return bytes + (progress.engine ? progress.engine->bytes() : 0);
}

std::size_t SparseProduct::device_bytes() const { return plan_bytes() + state_->progress.result.device_bytes(); }

DeviceCsr multiply(Device& device, const Factors& factors, ProductSettings settings) {
  SparseProduct product(device, settings);
  product.multiply(factors);
  return product.release();
}

}  // namespace sheaf
