#include "kernels/product/sparse_product.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/product/shapes.hpp"

namespace sheaf {
namespace {

using product::Blocks;
using Mask = std::optional<DeviceCsrView>;

template <class Function>
auto with_shapes(const Device& device, Function function) {
  return on_backend(device, [&]<class Tag>(Tag) { return function(product::Shapes<Tag>{}); });
}

Index rows_of(const Factor& factor) { return factor.transposed ? factor.matrix.columns : factor.matrix.rows; }
Index columns_of(const Factor& factor) { return rows_of(transposed(factor)); }
std::string shape_of(Index rows, Index columns) { return std::to_string(rows) + " by " + std::to_string(columns); }
std::string name_of(std::size_t factor) { return "factor " + std::to_string(factor + 1) + " of a product"; }

void check_arrays(const DeviceCsrView& matrix, const std::string& name) {
  if (matrix.rows < 0 || matrix.columns < 0 || matrix.entries < 0) reject(name + " has a negative size");
  if (matrix.entries > Offset{matrix.rows} * matrix.columns) reject(name + " has more entries than places for them");
  if ((matrix.rows > 0 && matrix.row_starts == nullptr) || (matrix.entries > 0 && matrix.column_indices == nullptr))
    reject(name + " has no pattern");
}

void check_shapes(const Factors& factors, const Mask& mask) {
  if (factors.size() != 2 && factors.size() != 3)
    reject("a product takes 2 or 3 factors, not " + std::to_string(factors.size()));
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Factor& factor = factors[i];
    check_arrays(factor.matrix, name_of(i));
    if (factor.block_height < 1 || factor.block_width < 1)
      reject(name_of(i) + " has blocks of " + shape_of(factor.block_height, factor.block_width));
    if (i > 0 && rows_of(factor) != columns_of(factors[i - 1])) {
      reject(name_of(i) + " is " + shape_of(rows_of(factor), columns_of(factor)) + ", but the one before it is " +
             shape_of(rows_of(factors[i - 1]), columns_of(factors[i - 1])));
    }
  }
  if (!mask) return;
  check_arrays(*mask, "a product's mask");
  if (mask->rows != rows_of(factors.front()) || mask->columns != columns_of(factors.back())) {
    reject("a product is " + shape_of(rows_of(factors.front()), columns_of(factors.back())) + ", but its mask is " +
           shape_of(mask->rows, mask->columns));
  }
}

void check_values(const Factors& factors) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (factors[i].matrix.entries > 0 && factors[i].matrix.values == nullptr) reject(name_of(i) + " has no values");
  }
}

bool has_empty_factor(const Factors& factors) {
  return std::ranges::any_of(factors, [](const Factor& factor) { return factor.matrix.entries == 0; });
}

std::size_t workspace_for(const Factors& factors, const ProductSettings& settings) {
  if (settings.workspace_bytes > 0) return settings.workspace_bytes;
  std::size_t bytes = std::size_t{256} << 20;
  for (const Factor& factor : factors)
    bytes += 2 * (factor.matrix.entries * (sizeof(Index) + sizeof(Scalar)) + factor.matrix.rows * sizeof(Index));
  return bytes;
}

/// The block size of each dimension of a chain, from the result's rows to its columns: the largest that the hints, the
/// patterns and the engines allow.
std::vector<int> agree_on_blocks(Device& device, const Factors& factors, const Mask& mask) {
  struct Claim {
    DeviceCsrView matrix;
    int* height;
    int* width;
    std::size_t first_break = 0;
  };
  std::vector<int> sizes(factors.size() + 1, 0);
  std::vector<Claim> claims;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Factor& factor = factors[i];
    const Claim claim{factor.matrix, &sizes[factor.transposed ? i + 1 : i], &sizes[factor.transposed ? i : i + 1]};
    *claim.height = std::gcd(*claim.height, std::gcd(factor.block_height, factor.matrix.rows));
    *claim.width = std::gcd(*claim.width, std::gcd(factor.block_width, factor.matrix.columns));
    claims.push_back(claim);
  }
  if (mask) claims.push_back({*mask, &sizes.front(), &sizes.back()});
  std::erase_if(claims, [](const Claim& claim) { return *claim.height == 1 && *claim.width == 1; });
  if (claims.empty()) return sizes;

  // The dimension that each flag speaks of, and the remainder at which it would break that dimension's blocks.
  std::vector<std::pair<int*, int>> meanings;
  for (Claim& claim : claims) {
    claim.first_break = meanings.size();
    for (int* size : {claim.height, claim.width}) {
      for (int remainder = 0; remainder < *size; ++remainder) meanings.emplace_back(size, remainder);
    }
  }
  const Array<Index> breaks(device, "sheaf::product::breaks", std::vector<Index>(meanings.size()));
  for (const Claim& claim : claims) {
    with_shapes(device, [&](auto shapes) {
      shapes.find_breaks(device, claim.matrix, *claim.height, *claim.width, breaks.data() + claim.first_break);
    });
  }
  for (std::size_t i = 0; const Index is_broken : breaks.to_host()) {
    const auto [size, remainder] = meanings[i++];
    if (is_broken != 0) *size = std::gcd(*size, remainder);
  }
  for (int& size : sizes) {
    int divisor = product::max_block_size;
    while (size % divisor != 0) --divisor;
    size = divisor;
  }
  return sizes;
}

DeviceCsr compress(Device& device, const DeviceCsrView& matrix, int height, int width) {
  return with_shapes(device, [&](auto shapes) { return shapes.compress(device, matrix, height, width); });
}

void clear(Device& device, Scalar* values, Offset lines, Offset length, Offset leading) {
  with_shapes(device, [&](auto shapes) { shapes.clear(device, values, lines, length, leading); });
}

/// What turns a factor into one that an engine takes.
class Operand {
 public:
  /// The block's shape is that after any transposition.
  Operand(Device& device, const Factor& factor, int height, int width)
      : height_(factor.transposed ? width : height), width_(factor.transposed ? height : width) {
    if (has_blocks()) blocks_ = compress(device, factor.matrix, height_, width_);
    if (factor.transposed) transpose_ = {device, stored(factor)};
  }

  Blocks pattern(const Factor& factor) const {
    Blocks blocks = factor.transposed ? Blocks{transpose_.view(), width_, height_} : stored(factor);
    blocks.values = nullptr;
    return blocks;
  }

  Blocks with_values(Device& device, const Factor& factor) {
    if (!factor.transposed) return stored(factor);
    if (values_.size() == 0) values_ = {device, "sheaf::product::transpose", std::size_t(factor.matrix.entries)};
    if (has_blocks()) {
      with_shapes(device,
                  [&](auto shapes) { shapes.transpose_values(device, stored(factor), transpose_, values_.data()); });
    } else {
      transpose_.gather(factor.matrix.values, values_.data());
    }
    Blocks blocks = pattern(factor);
    blocks.values = values_.data();
    return blocks;
  }

  std::size_t bytes() const { return blocks_.device_bytes() + transpose_.device_bytes() + values_.bytes(); }

 private:
  bool has_blocks() const { return height_ * width_ > 1; }
  Blocks stored(const Factor& factor) const {
    Blocks blocks{has_blocks() ? blocks_.view() : factor.matrix, height_, width_};
    blocks.values = factor.matrix.values;
    return blocks;
  }

  /// As stored.
  int height_;
  int width_;
  DeviceCsr blocks_;
  TransposePlan transpose_;
  Array<Scalar> values_;
};

enum class Stage { none, counted, structured, prepared };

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
  std::unique_ptr<product::Engine> engine;
  /// The lengths of the result's block rows, until structure().
  Array<Index> lengths;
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

  void check_unchanged(const Factors& factors) const {
    check_shapes(factors, {});
    if (factors.size() != counted.size()) reject("a product has another number of factors than count() saw");
    const auto sizes = [](const Factor& factor) {
      return std::tuple(factor.matrix.rows, factor.matrix.columns, factor.matrix.entries, factor.transposed);
    };
    for (std::size_t i = 0; i < factors.size(); ++i) {
      if (sizes(factors[i]) != sizes(counted[i])) reject(name_of(i) + " has another pattern than count() saw");
    }
  }

  /// The pattern of the result's blocks, for a product without a mask.
  DeviceCsr list_blocks(Device& device, const Factors& factors) {
    const Index rows = rows_of(factors.front()) / height;
    Array<Index> starts = std::move(lengths);
    if (!engine) starts = {device, "sheaf::product::starts", std::vector<Index>(std::size_t(rows) + 1)};
    Array<Index> columns(device, "sheaf::product::columns", entries / height / width);
    if (engine) {
      on_backend(device, [&](auto tag) { return count_to_starts(tag, device, starts.data(), rows, "entries"); });
      engine->structure(patterns(factors), starts.data(), columns.data());
    }
    return {columns_of(factors.back()) / width, std::move(starts), std::move(columns)};
  }
};

/// Some rows of a matrix. `starts` gets their row starts.
DeviceCsrView take_rows(Device& device, const DeviceCsrView& matrix, Index first, Index count, Index* starts) {
  Index begin = 0;
  Index end = 0;
  device.copy(&begin, matrix.row_starts + first, sizeof(Index));
  device.transfer(&end, matrix.row_starts + first + count, sizeof(Index));
  with_shapes(device,
              [&](auto shapes) { shapes.shift(device, matrix.row_starts + first, Offset{count} + 1, begin, starts); });
  return {count, matrix.columns, end - begin, starts, matrix.column_indices + begin, matrix.values + begin};
}

}  // namespace

void product::require_workspace(std::size_t needed, std::size_t allowed) {
  if (needed <= allowed) return;
  throw Error(Error::Cause::out_of_memory, "a sparse product needs a workspace of " + std::to_string(needed) +
                                               " bytes, but may have only " + std::to_string(allowed));
}

// Serves the emulator until the GPU's engine is linked.
[[gnu::weak]] std::unique_ptr<product::Engine> product::make_engine(Gpu, Device& device, std::size_t workspace_bytes) {
  return make_engine(Cpu{}, device, workspace_bytes);
}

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
    next.engine = on_backend(device, [&](auto tag) { return product::make_engine(tag, device, workspace); });
  }
  if (next.engine && !mask) {
    const Index rows = rows_of(factors.front()) / next.height;
    next.lengths = {device, "sheaf::product::starts", std::size_t(rows) + 1};
    next.engine->count(next.patterns(factors), next.lengths.data());
    next.entries = with_shapes(device, [&](auto shapes) { return shapes.sum(device, next.lengths.data(), rows); }) *
                   next.height * next.width;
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
  state_->progress.check_unchanged(factors);
  if (state_->progress.stage >= Stage::structured) return result();
  narrow(state_->progress.entries, "entries of a sparse product");
  Progress next = std::exchange(state_->progress, {});
  next.result = next.mask ? compress(device, *next.mask, next.height, next.width) : next.list_blocks(device, factors);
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
  progress.check_unchanged(factors);
  check_values(factors);
  if (progress.entries > 0 && into == nullptr) reject("a product was given no array for its values");
  if (!progress.engine) return clear(device, into, 1, progress.entries, progress.entries);

  std::array<Blocks, 3> operands;
  for (std::size_t i = 0; i < factors.size(); ++i) operands[i] = progress.operands[i].with_values(device, factors[i]);
  const product::Chain chain(operands.data(), factors.size());
  const bool has_blocks = progress.height * progress.width > 1;
  const Blocks blocks{(has_blocks ? progress.result_blocks : progress.result).view(), progress.height, progress.width};
  if (progress.stage != Stage::prepared) {
    // If the engine throws, it is of no more use.
    progress.stage = Stage::none;
    progress.engine->prepare_values(chain, blocks, progress.mask.has_value());
    progress.stage = Stage::prepared;
  }
  progress.engine->values(chain, blocks, into);
}

const DeviceCsrView& SparseProduct::values(const Factors& factors) {
  state_->progress.require(Stage::structured, "values()");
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
  std::size_t bytes = progress.lengths.bytes() + progress.result_blocks.device_bytes();
  for (const Operand& operand : progress.operands) bytes += operand.bytes();
  return bytes + (progress.engine ? progress.engine->bytes() : 0);
}

std::size_t SparseProduct::device_bytes() const { return plan_bytes() + state_->progress.result.device_bytes(); }

DeviceCsr multiply(Device& device, const Factors& factors, ProductSettings settings) {
  SparseProduct product(device, settings);
  product.multiply(factors);
  return product.release();
}

void multiply(Device& device, const Factors& factors, const DenseResult& dense, ProductSettings settings) {
  check_shapes(factors, {});
  check_values(factors);
  const Index rows = rows_of(factors.front());
  const Index columns = columns_of(factors.back());
  const Index length = dense.is_row_major ? columns : rows;
  if (dense.leading < length) {
    reject("a dense product of " + shape_of(rows, columns) + " cannot have a leading dimension of " +
           std::to_string(dense.leading));
  }
  if (rows == 0 || columns == 0) return;
  if (dense.values == nullptr) reject("a product was given no array for its values");
  clear(device, dense.values, dense.is_row_major ? rows : columns, length, dense.leading);
  if (has_empty_factor(factors)) return;

  Factors plain = factors;
  std::vector<DeviceCsr> transposes;
  for (Factor& factor : plain) {
    if (!factor.transposed) continue;
    factor = {transposes.emplace_back(transpose(device, factor.matrix)), false, factor.block_width,
              factor.block_height};
  }
  // Half of the workspace is for a piece's sparse result, as if it were full, and half for making it.
  const std::size_t workspace = workspace_for(factors, settings);
  constexpr std::size_t entry_bytes = 2 * sizeof(Index) + sizeof(Scalar);
  constexpr std::size_t row_bytes = 6 * sizeof(Index);
  const std::size_t fitting = workspace / 2 / (columns * entry_bytes + row_bytes);
  auto piece_rows = static_cast<Index>(std::clamp<std::size_t>(fitting, 1, std::min(rows, INT32_MAX / columns)));
  if (piece_rows > plain[0].block_height) piece_rows -= piece_rows % plain[0].block_height;
  const Array<Index> starts(device, "sheaf::product::piece", std::size_t(piece_rows) + 1);
  const DeviceCsrView whole = plain[0].matrix;
  const Offset row_step = dense.is_row_major ? dense.leading : 1;
  SparseProduct piece(device, {.workspace_bytes = workspace - workspace / 2});
  for (Index first = 0; first < rows; first += plain[0].matrix.rows) {
    plain[0].matrix = take_rows(device, whole, first, std::min(piece_rows, rows - first), starts.data());
    product::require_workspace(2 * (piece.count(plain) * entry_bytes + plain[0].matrix.rows * row_bytes), workspace);
    piece.structure(plain);
    with_shapes(device, [&](auto shapes) {
      shapes.scatter(device, piece.values(plain), dense.values + first * row_step, row_step,
                     dense.is_row_major ? 1 : dense.leading);
    });
  }
}

}  // namespace sheaf
