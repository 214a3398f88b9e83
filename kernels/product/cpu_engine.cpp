// Products on a CPU. R A P is made as R (A P) where that is quicker and fits the workspace, and is otherwise fused.
#include "kernels/backend/bit_lanes.hpp"
#include "kernels/product/cpu_product.hpp"

namespace sheaf::product {
namespace {

/// R (A P), in bands of rows. Only the values of A P that this band or a later one needs are held, so for a banded R
/// they stay in the caches. Half of the workspace is for A P, and a quarter for each product.
class TwoSteps final : public Engine {
 public:
  TwoSteps(Device& device, std::size_t workspace_bytes)
      : Engine(device, workspace_bytes), inner_(device, workspace_bytes / 4), outer_(device, workspace_bytes / 4) {}

  /// Whether it is likely to be quicker than fusing, and has room for dense accumulators.
  static bool suits(Chain factors, std::size_t workspace_bytes) {
    const Blocks& p = factors[2];
    if (has_blocks(factors) || workspace_bytes / 64 < std::size_t{4096} + p.columns + p.rows + factors[0].rows)
      return false;
    const double left_products = factors[0].entries * RowSample(factors[0], factors[1]).entries;
    const double right_row = RowSample(factors[1], p).entries;
    const double right_products = factors[1].entries * right_row;
    const double inner_row = std::min<double>(p.columns, right_products / factors[1].rows);
    if (right_products + factors[0].entries * inner_row < left_products) return true;
    return spreads_in_simd && right_row <= 2 * spread_lanes && right_products <= 2 * left_products;
  }

  /// Finds the pattern of A P, and says whether it is worth keeping and fits.
  bool start(Chain factors) {
    const Workspace workspace = open();
    const Index rows = factors[1].rows;
    starts_ = workspace.array<Index>("sheaf::product::inner_starts", std::size_t(rows) + 1);
    const Offset entries = inner_.count(factors.last(2), starts_.data());
    const std::size_t needed = starts_.bytes() + entries * (sizeof(Index) + sizeof(Scalar) + 1) + sizeof(Band);
    if (entries == 0 || entries > INT32_MAX || needed > workspace.allowed() / 2) return false;
    columns_ = workspace.array<Index>("sheaf::product::inner_columns", entries);
    inner_.structure(factors.last(2), starts_.data(), columns_.data());
    product_ = {{rows, factors[2].columns, static_cast<Index>(entries), starts_.data(), columns_.data()}};
    return true;
  }

  Offset count(Chain factors, Index* row_starts) override {
    return outer_.count(std::array{factors[0], product_}, row_starts);
  }

  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    outer_.structure(std::array{factors[0], product_}, row_starts, columns);
  }

  void prepare_values(Chain factors, const Blocks& result, bool /*is_masked*/) override {
    inner_.prepare_values(factors.last(2), product_, false);
    outer_.prepare_values(std::array{factors[0], product_}, result, false);
    if (!inner_.reads_columns() && !outer_.reads_columns()) {
      columns_ = {};
      product_.column_indices = nullptr;
    }
    const Workspace workspace = open();
    const Offset widest = find_bands(workspace, factors[0]);
    window_ = workspace.array<Scalar>("sheaf::product::inner_values", std::min<Offset>(3 * widest, product_.entries));
  }

  void values(Chain factors, const Blocks& result, Scalar* values) override {
    std::array outer{factors[0], product_};
    const Index* const starts = starts_.data();
    // The window starts at this entry of A P, and holds the rows before `made`.
    Index origin = 0;
    Index made = 0;
    Index row = 0;
    for (const Band& band : std::span(bands_.data(), bands_.size())) {
      made = std::max(made, band.first_needed);
      if (std::size_t(starts[band.end_needed] - origin) > window_.size()) {
        const Index kept = starts[band.first_needed];
        if (kept < starts[made]) std::copy_n(window_.data() + (kept - origin), starts[made] - kept, window_.data());
        origin = kept;
      }
      Scalar* const inner_values = window_.data() - origin;
      inner_.values(factors.last(2), product_, std::exchange(made, band.end_needed), band.end_needed, inner_values);
      outer[1].values = inner_values;
      outer_.values(outer, result, std::exchange(row, band.end), band.end, values);
    }
  }

  std::size_t bytes() const override {
    return inner_.bytes() + outer_.bytes() + starts_.bytes() + columns_.bytes() + window_.bytes() + bands_.bytes();
  }

 private:
  struct Band {
    /// Of R's rows.
    Index end;
    /// The rows of A P that are held meanwhile. Neither bound falls from one band to the next.
    Index first_needed;
    Index end_needed;
  };

  /// Returns the most entries of A P that a band holds.
  Offset find_bands(const Workspace& workspace, const DeviceCsrView& r) {
    const Offset entries_in_each = Offset{16384} * host_thread_count();
    const Offset count = std::clamp<Offset>(product_.entries / entries_in_each, 1, r.rows);
    bands_ = workspace.array<Band>("sheaf::product::bands", count);
    const std::span bands(bands_.data(), bands_.size());
    Index row = 0;
    Index end_needed = 0;
    for (Offset number = 0; Band & band : bands) {
      band = {static_cast<Index>(++number * r.rows / count), r.columns, 0};
      for (; row < band.end; ++row) {
        if (r.length(row) == 0) continue;
        band.first_needed = std::min(band.first_needed, columns_of(r, row).front());
        end_needed = std::max(end_needed, columns_of(r, row).back() + 1);
      }
      band.end_needed = end_needed;
    }
    Offset widest = 0;
    Index first_needed = r.columns;
    for (auto band = bands.rbegin(); band != bands.rend(); ++band) {
      band->first_needed = first_needed = std::min({first_needed, band->first_needed, band->end_needed});
      widest = std::max<Offset>(widest, starts_.data()[band->end_needed] - starts_.data()[first_needed]);
    }
    return widest;
  }

  RowProduct inner_;
  RowProduct outer_;
  /// The pattern of A P.
  Array<Index> starts_;
  Array<Index> columns_;
  Blocks product_;
  Array<Band> bands_;
  Array<Scalar> window_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Cpu, Device& device, Chain factors, bool is_masked, std::size_t workspace_bytes) {
  if (factors.size() == 3 && !is_masked && TwoSteps::suits(factors, workspace_bytes)) {
    auto steps = std::make_unique<TwoSteps>(device, workspace_bytes);
    if (steps->start(factors)) return steps;
  }
  return std::make_unique<RowProduct>(device, workspace_bytes);
}

}  // namespace sheaf::product
