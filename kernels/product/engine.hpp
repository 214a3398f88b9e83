// What each back end supplies for SparseProduct: the stages of one product, of factors that are checked and not
// transposed.
#pragma once

#include <memory>
#include <span>

#include "kernels/product/workspace.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf::product {

inline constexpr int max_block_size = 6;

/// A matrix of full blocks. Its rows, columns and entries count blocks, but its values lie as those of plain CSR do, so
/// a block row holds its first scalar row, and then the next.
struct Blocks : DeviceCsrView {
  /// At most max_block_size.
  int height = 1;
  int width = 1;
  /// If set, entry k's value is values[places[k]]. Only for a first factor, if its engine gathers().
  const Index* places = nullptr;

  /// Where a block row's values start, and the distance between its scalar rows.
  SHEAF_INLINE Offset first_value(Index row) const { return Offset{row_starts[row]} * height * width; }
  SHEAF_INLINE Offset stride(Index row) const { return Offset{length(row)} * width; }
};

/// Two or three, whose sizes and blocks fit together.
using Chain = std::span<const Blocks>;

inline bool has_blocks(Chain factors) {
  return std::ranges::any_of(factors, [](const Blocks& factor) { return factor.height * factor.width > 1; });
}

/// Every call has the same patterns. The result has a row and a column at least, and each factor an entry.
class Engine {
 public:
  /// It holds at most `workspace_bytes` at one time, or throws Error by require_workspace().
  Engine(Device& device, std::size_t workspace_bytes) : device_(device), workspace_bytes_(workspace_bytes) {}
  virtual ~Engine() = default;

  /// Returns how many entries the result has. If Index can count them, it writes the starts of the rows, and their end.
  virtual Offset count(Chain factors, Index* row_starts) = 0;
  /// After count(), writes their columns.
  virtual void structure(Chain factors, const Index* row_starts, Index* columns) = 0;
  /// Before values(). With a mask this is the first call, and products outside the result's pattern are left out.
  virtual void prepare_values(Chain factors, const Blocks& result, bool is_masked) = 0;
  /// Writes all the values. Those of `result` are not read.
  virtual void values(Chain factors, const Blocks& result, Scalar* values) = 0;

  /// Whether it is quicker to read the first factor's values where they lie than to put them in order.
  virtual bool gathers(Chain /*factors*/) const { return false; }
  /// What it holds now.
  virtual std::size_t bytes() const = 0;

 protected:
  Workspace open() const { return {device_, workspace_bytes_, bytes()}; }

 private:
  Device& device_;
  std::size_t workspace_bytes_;
};

/// Reads only the patterns.
std::unique_ptr<Engine> make_engine(Cpu, Device& device, Chain factors, bool is_masked, std::size_t workspace_bytes);
std::unique_ptr<Engine> make_engine(Gpu, Device& device, Chain factors, bool is_masked, std::size_t workspace_bytes);

}  // namespace sheaf::product
