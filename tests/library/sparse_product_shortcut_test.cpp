// Products that reach the shortcuts of the CPU's engine: rows that repeat, short rows, and bands of a triple product.
#include <limits>
#include <thread>

#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/peak_memory.hpp"
#include "kernels/product/cpu_workspace.hpp"
#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

class SparseProductShortcuts : public testing::Test {
 protected:
  void SetUp() override {
    if (device().is_gpu()) GTEST_SKIP() << "only a CPU takes them";
  }

  /// Row r + period is row r plus `shift`, within the matrix. One row in `flawed` lacks an entry.
  Csr periodic(Index rows, Index period, Index shift, Index longest, Index flawed) {
    const Index reach = 3 * longest;
    const Csr cell = sorted_matrix(
        period, reach, [&](Index row) { return std::max(1, longest - row % 3); }, random);
    Csr matrix;
    matrix.columns = std::max(reach, rows / period * shift);
    for (Index row = 0; row < rows; ++row) {
      const std::span<const Index> columns = CsrView(cell).columns_of(row % period);
      const std::size_t missing = random() % (flawed * columns.size());
      for (std::size_t k = 0; k < columns.size(); ++k) {
        const Index column = columns[k] + row / period * shift;
        if (k != missing && column < matrix.columns) matrix.add(column, 1);
      }
      matrix.end_row();
    }
    renew_values(matrix, random);
    return matrix;
  }

  /// Each row has `length` columns among the `width` from its place on the diagonal.
  Csr banded(Index rows, Index columns, Index width, const Length& length) {
    Csr matrix = sorted_matrix(rows, width, length, random);
    matrix.columns = columns;
    for (Index row = 0; row < rows; ++row) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
        matrix.column_indices[k] += static_cast<Index>(Offset{row} * (columns - width) / rows);
    }
    return matrix;
  }

  Length up_to(Index longest) {
    return [this, longest](Index) { return static_cast<Index>(random() % (longest + 1)); };
  }

  std::mt19937 random{7};
};

TEST_F(SparseProductShortcuts, RowsThatRepeatWithEachPeriodAndSomeFlaws) {
  struct Steps {
    Index rows, inner, columns;
  };
  for (const Steps steps : {Steps{1, 1, 1}, {1, 3, 1}, {3, 3, 1}, {2, 1, 2}, {6, 9, 6}, {12, 1, 0}, {1, 0, 0}}) {
    for (const Index longest : {3, 30}) {
      const Csr left = periodic(600, steps.rows, steps.inner, 5, 100);
      const Csr right = periodic(left.columns, std::max(1, steps.inner), steps.columns, longest, 100);
      EXPECT_TRUE(multiplies_rightly({{{left}, {right}}})) << steps.rows << " " << steps.inner << " " << longest;
    }
  }
}

TEST_F(SparseProductShortcuts, TripleProductsThatRepeat) {
  for (const Index longest : {2, 20}) {
    const Csr r = periodic(300, 1, 3, 6, 100);
    const Csr a = periodic(r.columns, 1, 1, 4, 200);
    const Csr p = periodic(a.columns, 3, 1, longest, 300);
    EXPECT_TRUE(multiplies_rightly({{{r}, {a}, {p}}})) << longest;
    EXPECT_TRUE(multiplies_rightly({{{with_blocks(r, 2, 2, random), false, 2, 2},
                                     {with_blocks(a, 2, 2, random), false, 2, 2},
                                     {with_blocks(p, 2, 1, random), false, 2, 1}}}))
        << longest;
  }
}

TEST_F(SparseProductShortcuts, ShortRowsOfEveryLengthAmongLongOnes) {
  const Csr right = banded(3000, 900, 70, [&](Index row) { return row % 500 == 0 ? 66 : up_to(12)(row); });
  const Csr left = banded(700, 3000, 1500, [&](Index row) { return row % 97 == 0 ? 1100 : up_to(3)(row); });
  EXPECT_TRUE(multiplies_rightly({{{left}, {right}}}));
  EXPECT_TRUE(multiplies_rightly({{{banded(700, 3000, 30, up_to(24))}, {right}}}));
  // So few columns that only the number of products ends a batch.
  EXPECT_TRUE(multiplies_rightly({{{left}, {sorted_matrix(3000, 64, 20, random)}}}));
}

TEST_F(SparseProductShortcuts, InfinityReachesOnlyTheEntriesThatUseIt) {
  for (const Index width : {20, 200}) {
    Csr left = banded(200, 200, 40, up_to(20));
    left.values[left.values.size() / 2] = std::numeric_limits<Scalar>::infinity();
    const Csr right = banded(200, 240, width, [&](Index) { return width * 7 / 8; });
    const DeviceCase held({{{left}, {right}}});
    const auto is_finite = [](Scalar value) { return std::isfinite(value); };
    EXPECT_TRUE(std::ranges::equal(to_host(device(), multiply(device(), held.factors)).values,
                                   naive_product(left, right).values, {}, is_finite, is_finite));
  }
}

TEST_F(SparseProductShortcuts, ABandedTripleProductHoldsOnlyPartOfItsIntermediate) {
  constexpr Index rows = 30000;
  const Csr a = banded(rows, rows, 200, up_to(8));
  const Csr p = banded(rows, rows / 10, 12, up_to(5));
  // Its empty rows leave some rows of A P unused.
  const Csr r = banded(rows / 10, rows, 300, [&](Index row) { return row / 400 % 3 == 1 ? 0 : up_to(20)(row) + 4; });
  const ProductCase given{{{r}, {a}, {p}}};
  EXPECT_TRUE(multiplies_rightly(given));
  SparseProduct product(device());
  product.multiply(DeviceCase(given).factors);
  if (host_thread_count() == 1) {
    EXPECT_LT(product.plan_bytes(), CsrView(naive_product(a, p)).bytes());
  }
}

TEST_F(SparseProductShortcuts, PlansThatOutgrowTheWorkspaceChangeNoBit) {
  const ProductCase given{{{banded(2000, 2000, 60, up_to(30))}, {banded(2000, 2000, 40, up_to(8))}}};
  const DeviceCase held(given);
  const Csr ample = to_host(device(), multiply(device(), held.factors));
  EXPECT_TRUE(are_same_matrix(ample, given.expected()));
  for (std::size_t budget = 400000; budget > 10000; budget = budget * 3 / 4) {
    const PeakMemory peak(device());
    const Csr tight = to_host(device(), multiply(device(), held.factors, {.workspace_bytes = budget}));
    EXPECT_LE(peak.bytes(), budget + CsrView(ample).bytes() + sizeof(Offset));
    EXPECT_TRUE(tight.column_indices == ample.column_indices && tight.values == ample.values) << budget;
  }
}

/// Notes whether two threads were ever in it at once.
class SlowDevice final : public Device {
 public:
  SlowDevice() : Device({}) {}
  ~SlowDevice() override { close(); }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void fence() override {}

  std::atomic<bool> was_shared = false;

 private:
  void* obtain(const char* /*label*/, std::size_t bytes, Memory /*memory*/) override {
    if (callers_++ > 0) was_shared = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    --callers_;
    return ::operator new(bytes);
  }
  void give_back(void* pointer, Memory /*memory*/) noexcept override { ::operator delete(pointer); }

  std::atomic<int> callers_ = 0;
};

TEST_F(SparseProductShortcuts, ThreadsThatKeepDifferentRowsAllocateInTurn) {
  const auto slow = std::make_shared<SlowDevice>();
  product::KeptPieces<Index> columns(*slow, 1, 1, 1 << 20);
  product::KeptPieces<std::uint8_t> masks(*slow, 1, 1, 1 << 20);
  const auto grow = []<class Kept>(Kept& kept) {
    typename Kept::Cursor cursor;
    for (Offset count = 1; count < 10000; count *= 8) EXPECT_TRUE(kept.has_room(cursor, count));
  };
  std::thread other([&] { grow(masks); });
  grow(columns);
  other.join();
  EXPECT_FALSE(slow->was_shared);
}

}  // namespace
}  // namespace sheaf::test
