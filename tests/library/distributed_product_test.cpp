// Products and transposes across ranks, against the naive product of the whole matrices.
#include "mpi/distributed_product.hpp"

#include <cstring>

#include "benchmarks/multigrid_problems.hpp"
#include "kernels/backend/peak_memory.hpp"
#include "mpi/distributed_transpose.hpp"
#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

using Range = std::pair<Index, Index>;
/// This rank's part of each dimension, from the result's rows to its columns.
using Split = std::vector<Range>;

bool is_last_rank() { return world().rank() == world().size() - 1; }
bool mpi_reads_device() { return !device().is_gpu() || is_slow() || mpi_is_gpu_aware(); }

/// Equal parts, in whole blocks, for every `step`th rank.
Range even_range(Index size, int block = 1, int step = 1) {
  const auto cut = [&](int rank) {
    return size / block * divide_up(rank, step) / divide_up(world().size(), step) * block;
  };
  return {cut(world().rank()), cut(world().rank() + 1)};
}

RowBlock own_block(const Csr& whole, Range rows, Range columns) {
  return split_rows(problems::rows_of(whole, rows.first, rows.second), columns.first, columns.second - columns.first);
}

/// Without ghosts, the remote part is left empty.
DeviceRowBlock own_rows(const Csr& whole, Range rows, Range columns) {
  const RowBlock block = own_block(whole, rows, columns);
  return {copy_to_device(block.owned), block.ghosts.empty() ? DeviceCsr() : copy_to_device(block.remote), block.ghosts};
}

struct SplitCase {
  SplitCase(const ProductCase& given, const Split& split) {
    blocks.reserve(given.factors.size());
    for (std::size_t i = 0; const HostFactor& factor : given.factors) {
      blocks.push_back(
          own_rows(factor.matrix, split[factor.transposed ? i + 1 : i], split[factor.transposed ? i : i + 1]));
      factors.push_back({blocks[i++], factor.transposed, factor.block_height, factor.block_width});
    }
  }
  std::vector<DeviceRowBlock> blocks;
  DistributedFactors factors;
};

void expect_rows(const DeviceRowBlockView& actual, const Csr& whole, Range rows, Range columns) {
  const RowBlock got = to_host(device(), actual);
  const RowBlock wanted = own_block(whole, rows, columns);
  EXPECT_EQ(got.ghosts, wanted.ghosts);
  EXPECT_TRUE(are_same_matrix(got.owned, wanted.owned)) << " in the owned part";
  EXPECT_TRUE(are_same_matrix(got.remote, wanted.remote)) << " in the remote part";
}

/// Also with new values in other arrays, which must give the bits of a new product.
void expect_product(ProductCase given, const Split& split, bool gpu_aware_mpi = false) {
  DistributedProduct product(device(), world(), {}, gpu_aware_mpi);
  expect_rows(product.multiply(SplitCase(given, split).factors), given.expected(), split.front(), split.back());
  std::mt19937 random(1);
  for (HostFactor& factor : given.factors) renew_values(factor.matrix, random);
  const SplitCase moved(given, split);
  const Array<Scalar> owned = on_device(Values(product.result().owned.entries, NAN));
  const Array<Scalar> remote = on_device(Values(product.result().remote.entries, NAN));
  product.values(moved.factors, owned.data(), remote.data());
  product.multiply(moved.factors);
  const DeviceRowBlock fresh = product.release();
  expect_rows(fresh, given.expected(), split.front(), split.back());
  EXPECT_EQ(owned.to_host(), to_host(device(), fresh.owned).values);
  EXPECT_EQ(remote.to_host(), to_host(device(), fresh.remote).values);
}

ProductCase galerkin(const Csr& a, const Csr& p, int fine = 1, int coarse = 1) {
  return {{{p, true, fine, coarse}, {a, false, fine, fine}, {p, false, fine, coarse}}};
}

ProductCase smoothed_galerkin(int side) {
  const Csr a = problems::grid(side, 7);
  return galerkin(a, naive_product(a, problems::aggregates(a.rows())));
}

Split galerkin_split(const ProductCase& given, int step = 1) {
  const HostFactor& p = given.factors.back();
  const Range fine = even_range(p.matrix.rows(), p.block_height);
  const Range coarse = even_range(p.matrix.columns, p.block_width, step);
  return {coarse, fine, fine, coarse};
}

TEST(DistributedProduct, AnyFactorsTransposedOrNotUnderAnySplit) {
  std::mt19937 random(3);
  for (std::uint32_t trial = 0; trial < (is_slow() ? 12U : 60U); ++trial) {
    SCOPED_TRACE(trial);
    // The 4 forms of two factors, and the 8 of three.
    const unsigned form = 4 + trial % 12;
    const auto draw_size = [&] { return static_cast<Index>(trial / 12 == 1 ? 3 : 1 + random() % 60); };
    ProductCase given;
    Index rows = draw_size();
    Split split{own_range(rows, random())};
    for (int i = 0; i < (form < 8 ? 2 : 3); ++i) {
      const Index columns = draw_size();
      const HostFactor factor{sorted_matrix(rows, columns, static_cast<Index>(1 + random() % 6), random)};
      given.factors.push_back((form >> i & 1) != 0 ? stored_transposed(factor) : factor);
      split.push_back(own_range(columns, random()));
      rows = columns;
    }
    expect_product(given, split, trial % 5 == 0 && mpi_reads_device());
  }
}

TEST(DistributedProduct, GalerkinProductsOfAGridOntoAllRanksOrFewer) {
  ProductCase given = smoothed_galerkin(is_slow() ? 6 : 12);
  for (const int step : {1, 2, 4}) expect_product(given, galerkin_split(given, step));
  const Split split = galerkin_split(given);
  expect_product({{given.factors[1], given.factors[2]}}, {split[1], split[2], galerkin_split(given, 2)[3]});
  given.factors = {stored_transposed(given.factors[0]), given.factors[1], stored_transposed(given.factors[2])};
  expect_product(given, split);
}

TEST(DistributedProduct, BlocksWhetherOrNotTheSplitKeepsThemWhole) {
  std::mt19937 random(4);
  const Csr a = with_blocks(sorted_matrix(14, 14, 4, random), 3, 3, random);
  ProductCase given = galerkin(a, with_blocks(sorted_matrix(14, 5, 2, random), 3, 6, random), 3, 6);
  const Split whole_blocks = galerkin_split(given);
  expect_product(given, whole_blocks);
  expect_product(given, {even_range(30), even_range(42), own_range(42, 1), own_range(30, 2)});
  given.factors = {stored_transposed(given.factors[0]), given.factors[1], stored_transposed(given.factors[2])};
  expect_product(given, whole_blocks);
}

TEST(DistributedProduct, FactorsWithoutEntriesRowsOrGhosts) {
  std::mt19937 random(5);
  const Range six = even_range(6);
  const Csr full = sorted_matrix(6, 6, 6, random);
  expect_product(galerkin(sorted_matrix(6, 6, 0, random), full), {six, six, six, six});
  expect_product(galerkin(full, sorted_matrix(6, 0, 0, random)), {{}, six, six, {}});
  expect_product({{{sorted_matrix(0, 6, 0, random), true}, {sorted_matrix(0, 6, 0, random)}}}, {six, {}, six});
  const Csr members = problems::block_diagonal(std::span(&full, 1), world().size());
  const Range own = even_range(members.rows());
  expect_product(galerkin(members, members), {own, own, own, own});
}

TEST(DistributedProduct, OneRowAndColumnThatReachEveryRank) {
  std::mt19937 random(6);
  const Index rows = is_slow() ? 600 : 20'000;
  const Csr p = sorted_matrix(
      rows, 8, [](Index) { return 1; }, random);
  const ProductCase given = galerkin(arrow_matrix(rows, random), p);
  expect_product(given, galerkin_split(given));
}

TEST(DistributedProduct, TermsOfDifferentRanksThatCancelLeaveAZero) {
  const ProductCase given{{{from_dense({{1, 1}, {1, 1}, {1, 1}, {1, 1}}), true},
                           {from_dense({{0.1, 3}, {-0.1, 0.25}, {2, -3}, {-2, -0.25}})}}};
  const Split split{even_range(2), even_range(4), even_range(2)};
  DistributedProduct product(device(), world());
  const DeviceRowBlockView result = product.multiply(SplitCase(given, split).factors);
  expect_rows(result, given.expected(), split[0], split[2]);
  EXPECT_EQ(result.owned.entries + result.remote.entries, 2 * result.owned.rows);
}

TEST(DistributedProduct, OneRankMayUseTheCpuWhileOthersUseAnotherDevice) {
  const std::shared_ptr<Device> own = is_last_rank() ? open_device({DeviceKind::cpu}) : device().shared_from_this();
  const ProductCase given = smoothed_galerkin(6);
  const Split split = galerkin_split(given);
  const RowBlock host_a = own_block(given.factors[1].matrix, split[1], split[2]);
  const RowBlock host_p = own_block(given.factors[2].matrix, split[2], split[3]);
  const DeviceRowBlock a = to_device(*own, host_a);
  const DeviceRowBlock p = to_device(*own, host_p);
  DistributedProduct product(*own, world());
  const RowBlock result = to_host(*own, product.multiply({{p, true}, {a}, {p}}));
  expect_rows(to_device(device(), result), given.expected(), split.front(), split.back());
}

TEST(DistributedProduct, ThePlanGrowsWithTheBoundaryAndReuseAllocatesNothing) {
  const Csr a = problems::band(is_slow() ? 2'700 : 27'000, 3, 1);
  Csr p;
  p.columns = a.rows() / 27;
  for (Index row = 0; row < a.rows(); ++row) {
    p.add(row / 27, 1);
    p.end_row();
  }
  const SplitCase given(galerkin(a, p), galerkin_split(galerkin(a, p)));
  SparseProduct bulk(device());
  bulk.multiply({{given.blocks[0].owned, true}, {given.blocks[1].owned}, {given.blocks[2].owned}});
  DistributedProduct product(device(), world());
  product.multiply(given.factors);
  EXPECT_LT(product.device_bytes(), bulk.device_bytes() + given.blocks[1].device_bytes() / 2);
  const PeakMemory peak(device());
  product.values(given.factors);
  EXPECT_EQ(peak.bytes(), 0U);
}

TEST(DistributedProduct, AFaultInOneRanksFactorsIsRaisedOnAll) {
  const ProductCase whole = smoothed_galerkin(6);
  const Split split = galerkin_split(whole);
  const SplitCase given(whole, split);
  DistributedProduct product(device(), world());
  const auto spoilt = [&](const std::function<void(DistributedFactors&)>& spoil) {
    DistributedFactors factors = given.factors;
    if (is_last_rank()) spoil(factors);
    return factors;
  };
  const auto expect_error = [&](const std::string& words, const std::function<void()>& work) {
    const std::string error = error_of(work);
    EXPECT_NE(error.find(words), std::string::npos) << error;
  };
  const auto expect_no_structure = [&](const char* words, const std::function<void(DistributedFactors&)>& spoil) {
    expect_error(words, [&] { product.structure(spoilt(spoil)); });
  };
  const auto expect_no_values = [&](const char* words, const std::function<void(DistributedFactors&)>& spoil) {
    expect_error(words, [&] { product.values(spoilt(spoil)); });
  };
  expect_error("must follow structure()", [&] { product.values(given.factors); });
  expect_no_structure("2 or 3 factors", [](auto& factors) { factors.resize(1); });
  expect_no_structure("the one before it", [](auto& factors) { ++factors[1].matrix.owned.columns; });
  expect_no_structure("has no pattern", [](auto& factors) { factors[1].matrix.owned.row_starts = nullptr; });
  expect_no_structure("blocks of 0", [](auto& factors) { factors[2].block_height = 0; });
  std::vector<Offset> ghosts = given.blocks[2].ghosts;
  ghosts.push_back(1000);
  expect_no_structure("ghost", [&](auto& factors) { factors[2].matrix.ghosts = ghosts; });
  if (world().size() > 1) {
    expect_no_structure("the ranks differ", [](auto& factors) { factors.pop_back(); });
    expect_no_structure("ghost column 1000 of factor 3", [&](auto& factors) {
      factors[2].matrix.ghosts = ghosts;
      ++factors[2].matrix.remote.columns;
    });
  }
  product.structure(given.factors);
  expect_no_values("has no values", [](auto& factors) { factors[1].matrix.owned.values = nullptr; });
  expect_no_values("another pattern", [](auto& factors) { --factors[2].matrix.owned.entries; });
  expect_error("no array", [&] { product.values(given.factors, nullptr, nullptr); });
  expect_rows(product.values(given.factors), whole.expected(), split.front(), split.back());

  DistributedProduct cramped(device(), world(), {.workspace_bytes = is_last_rank() ? 1U : 0U});
  expect_error("needs a workspace", [&] { cramped.multiply(given.factors); });
}

/// Host memory, of which one allocation is refused.
class ScarceDevice final : public Device {
 public:
  explicit ScarceDevice(int granted) : Device({.name = "a scarce device", .poison = true}), granted_(granted) {}
  ~ScarceDevice() override { close(); }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memmove(to, from, bytes); }
  void fence() override {}

 private:
  void* obtain(const char* /*label*/, std::size_t bytes, Memory /*memory*/) override {
    return granted_-- == 0 ? nullptr : std::aligned_alloc(64, round_up<std::size_t>(bytes, 64));
  }
  void give_back(void* pointer, Memory /*memory*/) noexcept override { std::free(pointer); }

  int granted_;
};

TEST(DistributedProduct, AnyAllocationMayFailOnOneRank) {
  if (device().is_gpu()) GTEST_SKIP() << "The factors must be in host memory.";
  ProductCase whole = smoothed_galerkin(6);
  const Split split = galerkin_split(whole);
  whole.factors[2] = stored_transposed(whole.factors[2]);
  const SplitCase given(whole, split);
  for (int granted = 0;; ++granted) {
    const auto scarce = std::make_shared<ScarceDevice>(is_last_rank() ? granted : -1);
    DistributedProduct product(*scarce, world());
    const std::string error = error_of([&] { product.multiply(given.factors); });
    if (error.empty()) {
      EXPECT_GT(granted, 5);
      return expect_rows(product.result(), whole.expected(), split.front(), split.back());
    }
    EXPECT_NE(error.find("bytes on a scarce device"), std::string::npos) << error;
  }
}

TEST(DistributedProduct, TooManyEntriesOnOneRankAreRefusedOnAll) {
  if (is_slow()) GTEST_SKIP() << "Counting them takes too long.";
  std::mt19937 random(7);
  constexpr Index size = 50'004;
  const Csr row = sorted_matrix(
      6, size, [](Index) { return size; }, random);
  const Range first_rank = even_range(size, 1, world().size());
  // The rows and columns are all on the first rank, and the terms on the last.
  const SplitCase given({{{row, true, 6, 6}, {row, false, 6, 6}}}, {first_rank, even_range(6, 6), first_rank});
  DistributedProduct product(device(), world());
  EXPECT_NE(error_of([&] { product.structure(given.factors); }).find("2500400016 entries"), std::string::npos);
}

TEST(DistributedProduct, ItsOwnResultIsRefusedAsAFactorAndSurvives) {
  std::mt19937 random(9);
  const Csr whole = sorted_matrix(20, 20, 4, random);
  const Range own = even_range(20);
  const DeviceRowBlock a = own_rows(whole, own, own);
  DistributedProduct product(device(), world());
  const DeviceRowBlockView square = product.multiply({{a}, {a}});
  const DistributedFactors again{{a}, {square}};
  EXPECT_TRUE(error_of([&] {
                product.multiply(again);
              }).ends_with("factor 2 of a product is the last result of the same object; release() that first"));
  expect_rows(square, naive_product(whole, whole), own, own);
  DistributedTranspose plan(device(), world());
  const DeviceRowBlockView turned = plan.transpose(a);
  EXPECT_TRUE(error_of([&] { plan.transpose(turned); }).ends_with("release() that first"));
  expect_rows(turned, transpose(whole), own, own);
}

TEST(DistributedTranspose, MatchesTheWholeMatrixUnderAnySplit) {
  std::mt19937 random(8);
  for (std::uint32_t trial = 0; trial < (is_slow() ? 6U : 30U); ++trial) {
    SCOPED_TRACE(trial);
    const auto rows = static_cast<Index>(trial == 1 ? 3 : random() % 200);
    const auto columns = static_cast<Index>(trial == 1 ? 3 : random() % 200);
    Csr whole = sorted_matrix(rows, columns, static_cast<Index>(trial % 7), random);
    const Range of_rows = own_range(rows, trial);
    const Range of_columns = own_range(columns, trial + 100);
    DistributedTranspose plan(device(), world(), trial % 2 == 0 && mpi_reads_device());
    expect_rows(plan.transpose(own_rows(whole, of_rows, of_columns)), transpose(whole), of_columns, of_rows);
    renew_values(whole, random);
    const DeviceRowBlock moved = own_rows(whole, of_rows, of_columns);
    DeviceRowBlockView other = moved;
    if (is_last_rank()) ++other.owned.entries;
    EXPECT_TRUE(error_of([&] { plan.values(other); }).ends_with("has another pattern than structure() saw"));
    plan.values(moved);
    expect_rows(plan.release(), transpose(whole), of_columns, of_rows);
  }
}

}  // namespace
}  // namespace sheaf::test
