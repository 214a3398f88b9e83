// Every routine against its reference, over sizes, options, layouts, counts and groups.
#include "tests/dense/checks.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using dense::Diagonal;
using dense::Side;

constexpr Wide some_alpha{0.75, -0.5};
constexpr Wide some_beta{-1.5, 0.25};

/// Options that change with `turn`, each at its own pace.
Group varied(Group g, int turn) {
  g.in = all_layouts.at(turn % 6);
  g.out = all_layouts.at((turn + turn / 6) % 6);
  g.in_place = turn % 5 < 2;
  g.op = all_ops.at(turn / 2 % 3);
  g.second_op = all_ops.at(turn % 7 % 3);
  g.alpha = turn % 4 == 0 ? Wide(1) : some_alpha;
  g.beta = turn % 3 == 0 ? Wide(0) : some_beta;
  g.part = std::array{Triangle::both, Triangle::lower, Triangle::both, Triangle::upper}.at(turn % 11 % 4);
  g.side = turn % 13 % 2 == 0 ? Side::left : Side::right;
  g.diagonal = turn % 7 < 2 ? Diagonal::unit : Diagonal::stored;
  g.bands = {turn % 5, turn % 8};
  return g;
}

std::vector<int> small_sizes() {
  if (is_slow()) return {1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 17, 21, 25, 32, 33, 41, 49, 57, 65};
  std::vector<int> sizes;
  for (int n = 1; n <= 70; ++n) sizes.push_back(n);
  return sizes;
}

SHEAF_IN_EACH_TYPE(Accuracy);

TEST_P(Accuracy, LuAndSolveAtEverySmallSize) {
  for (const int n : small_sizes()) {
    check_lu(GetParam(), {{.rows = n, .count = 9}});
    check_lu(GetParam(), {varied({.rows = n, .depth = 1 + n % 4}, n)});
  }
}

TEST_P(Accuracy, LuAndSolveOnBothSidesOfEachKernelsLimit) {
  for (const int n : {80, 81, 96, 97, 104, 105, 128, 129, 144, 145, 160, 161, 256, 257}) {
    check_lu(GetParam(), {{.rows = n, .count = 2, .in_place = n % 2 == 0, .op = all_ops.at(n % 3)}});
  }
  if (!is_slow()) check_lu(GetParam(), {{.rows = 1025, .count = 1, .in_place = true}});
}

TEST_P(Accuracy, LuOfRectangles) {
  int turn = 0;
  for (const auto& [rows, columns] : {std::pair{1, 5}, {5, 1}, {3, 7}, {7, 3}, {12, 31}, {33, 17}, {70, 9}, {9, 170}})
    check_lu(GetParam(), {varied({.rows = rows, .columns = columns}, ++turn)});
}

TEST_P(Accuracy, LuWithoutPivoting) {
  for (const int n : {1, 2, 3, 5, 6, 7, 8, 9, 16, 30, 50})
    check_lu(GetParam(), {varied({.rows = n, .depth = 2, .count = 17, .pivots = false}, n)});
}

TEST_P(Accuracy, SolvesWithEachOpAndManySides) {
  for (const Op op : all_ops) {
    for (const auto& [n, sides] : {std::pair{5, 3}, {13, 20}, {35, 2}, {50, 9}})
      check_lu(GetParam(), {{.rows = n, .depth = sides, .count = 11, .op = op}});
  }
}

TEST_P(Accuracy, ManySidesOfLargerMatricesInEachLayout) {
  int turn = 0;
  for (const auto& [n, sides] : {std::pair{25, 5}, {31, 16}, {32, 17}, {33, 33}, {47, 15}, {70, 18}}) {
    for (const auto check : {check_lu, check_trsm, check_cholesky})
      check(GetParam(), {varied({.rows = n, .depth = sides, .count = 2}, ++turn), {.rows = n + 1, .depth = 6}});
  }
}

TEST_P(Accuracy, ProductsWithOneColumn) {
  for (int turn = 0; turn < 24; ++turn) {
    const Group group{.rows = 7 + turn * turn / 4, .columns = 1, .depth = 1 + turn * 7 % 40, .count = 5};
    check_gemm(GetParam(), {varied(group, turn), group});
  }
}

TEST_P(Accuracy, EveryOtherRoutineAtEverySmallSize) {
  for (const int n : small_sizes()) {
    const Group square = varied({.rows = n, .depth = 1 + n % 5, .count = n > 32 ? 2 : 9}, n);
    for (const auto check : {check_trsm, check_inverse, check_cholesky, check_qr, check_band})
      check(GetParam(), {square});
    check_gemm(GetParam(), {varied({.rows = n, .depth = n, .count = n > 16 ? 2 : square.count}, n + 1)});
  }
}

TEST_P(Accuracy, EveryOtherRoutineAtLargeSizes) {
  for (const int n : {97, 161}) {
    for (const auto check : all_checks) check(GetParam(), {{.rows = n, .depth = 10, .count = 1, .bands = {20, 30}}});
  }
}

TEST_P(Accuracy, ProductsWithEachOp) {
  for (const Op op : all_ops) {
    for (const Op second : all_ops) {
      for (const auto& [rows, columns, depth] : {std::array{3, 2, 5}, {17, 1, 9}, {1, 6, 2}, {26, 19, 11}}) {
        check_gemm(GetParam(), {{.rows = rows,
                                 .columns = columns,
                                 .depth = depth,
                                 .count = 9,
                                 .op = op,
                                 .second_op = second,
                                 .alpha = some_alpha,
                                 .beta = some_beta}});
      }
    }
  }
}

// A CPU gives a lone member SIMD down its columns, in packs that overlap.
TEST_P(Accuracy, LoneProductsWhoseRowsDoNotFillPacks) {
  for (const int n : small_sizes()) {
    check_gemm(GetParam(),
               {{.rows = n, .columns = 1 + n % 7 * 6, .depth = 3, .count = 1, .alpha = some_alpha, .beta = some_beta}});
  }
}

TEST_P(Accuracy, ProductsDoNotReadWhatZeroMultiplies) {
  for (const Wide alpha : {Wide(0), Wide(-1), some_alpha}) {
    for (const Wide beta : {Wide(0), Wide(1), some_beta}) {
      for (const auto& [rows, columns, depth] : {std::array{5, 4, 3}, {5, 4, 0}, {30, 1, 7}, {19, 18, 17}}) {
        check_gemm(GetParam(), {{.rows = rows,
                                 .columns = columns,
                                 .depth = depth,
                                 .count = rows < 9 ? 9 : 1,
                                 .alpha = alpha,
                                 .beta = beta}});
      }
    }
  }
}

TEST_P(Accuracy, RankUpdatesKeepTheOtherTriangle) {
  for (const Triangle part : {Triangle::lower, Triangle::upper}) {
    for (const Op op : all_ops) {
      for (const Op kind : {Op::transpose, Op::adjoint}) {
        for (const int n : {6, 21}) {
          check_syrk(GetParam(), {{.rows = n,
                                   .depth = 7,
                                   .count = 9,
                                   .op = op,
                                   .second_op = kind,
                                   .alpha = 0.5,
                                   .beta = op == Op::none ? -2 : 0,
                                   .part = part}});
        }
      }
    }
  }
}

TEST_P(Accuracy, TriangularSolvesOfEveryKind) {
  for (const Side side : {Side::left, Side::right}) {
    for (const Triangle part : {Triangle::lower, Triangle::upper}) {
      for (const Op op : all_ops) {
        for (const Diagonal diagonal : {Diagonal::stored, Diagonal::unit}) {
          for (const auto& [n, sides] : {std::pair{6, 3}, {37, 9}}) {
            check_trsm(GetParam(), {{.rows = n,
                                     .depth = sides,
                                     .count = n < 9 ? 9 : 1,
                                     .op = op,
                                     .alpha = some_alpha,
                                     .part = part,
                                     .side = side,
                                     .diagonal = diagonal}});
          }
        }
      }
    }
    check_trsm(GetParam(), {{.rows = 5, .depth = 2, .alpha = 0, .side = side}});
  }
}

TEST_P(Accuracy, LeastSquaresAndShortestSolutions) {
  for (const Op op : all_ops) {
    for (const auto& [rows, columns, sides] : {std::array{5, 1, 1}, {9, 4, 3}, {40, 13, 1}, {70, 6, 2}, {4, 9, 1}})
      check_qr(GetParam(), {{.rows = rows, .columns = columns, .depth = sides, .count = 9, .op = op}});
  }
}

TEST_P(Accuracy, BandsOfEveryShape) {
  for (const bool pivots : {true, false}) {
    for (const auto& [n, lower, upper] : {std::array{1, 0, 0},
                                          {9, 0, 0},
                                          {9, 0, 3},
                                          {9, 3, 0},
                                          {20, 1, 1},
                                          {20, 3, 3},
                                          {5, 7, 7},
                                          {5, 9, 1},
                                          {5, 1, 9},
                                          {45, 12, 12},
                                          {50, 34, 2}}) {
      for (const Op op : all_ops) {
        check_band(GetParam(),
                   {{.rows = n, .depth = 1 + n % 3, .count = 9, .op = op, .bands = {lower, upper}, .pivots = pivots}});
      }
    }
  }
}

TEST(LongBands, OfAPlasmaCollisionOperatorsShape) {
  seed_entries(2);
  check_band(Type::real64, {{.rows = 992, .count = 4, .bands = {33, 33}}});
  check_band(Type::real64, {{.rows = 500, .count = 9, .op = Op::transpose, .bands = {2, 2}}});
}

SHEAF_IN_EACH_TYPE(Batches);

TEST_P(Batches, EveryPairOfLayouts) {
  int turn = 0;
  for (const Layout in : all_layouts) {
    for (const Layout out : all_layouts) {
      Group g = varied({.rows = 5, .depth = 2, .count = width_of(GetParam()) + 3}, ++turn);
      g.in = in;
      g.out = out;
      g.in_place = false;
      check_copy(GetParam(), {g});
      for (const auto check : all_checks) check(GetParam(), {g});
    }
  }
}

TEST_P(Batches, EveryLayoutInPlace) {
  for (const Layout layout : all_layouts) {
    for (const auto check : all_checks) {
      check(GetParam(), {{.rows = 4, .count = 37, .in = layout, .in_place = true, .beta = 1}});
      check(GetParam(), {{.rows = 35, .depth = 2, .in = layout, .in_place = true}});
    }
  }
}

TEST_P(Batches, CountsAroundAPacksWidth) {
  const int width = width_of(GetParam());
  for (const int count : {0, 1, width - 1, width, 2 * width + 1}) {
    for (const Layout layout : {Layout::gapless, Layout::listed, Layout::compact}) {
      for (const auto check : all_checks) check(GetParam(), {{.rows = 3, .count = count, .in = layout}});
    }
  }
}

TEST_P(Batches, MembersWithoutEntries) {
  for (const auto check : all_checks) {
    check(GetParam(), {{.rows = 0, .count = 9}});
    check(GetParam(), {{.rows = 3, .depth = 0, .count = 9}});
    check(GetParam(), {{.rows = 3, .columns = 0, .count = 9}});
    check(GetParam(), {});
  }
}

TEST_P(Batches, GroupsWithTheirOwnSizesAndParameters) {
  Groups groups;
  for (int k = 0; k < 45; ++k) {
    const int n = 1 + k * 17 % 45;
    groups.push_back(varied({.rows = n, .columns = k % 4 == 3 ? 1 + n / 2 : n, .depth = 1 + k % 3, .count = 1}, k));
  }
  for (const auto check : all_checks) check(GetParam(), groups);
  for (std::size_t k = 0; k < groups.size(); ++k) {
    groups[k].count = groups[k].rows < 12 ? Offset(k * 7 % 40) : Offset(k % 3);
    groups[k].pivots = k % 3 != 0;
  }
  for (const auto check : all_checks) check(GetParam(), groups);
}

TEST(ManyMembers, AreAllSolved) {
  seed_entries(3);
  check_lu(Type::real64, {{.rows = 2, .count = 65535, .in = Layout::compact}});
  check_lu(Type::real64, {{.rows = 2, .count = 65537}});
  for (const auto check : {check_gemm, check_band})
    check(Type::real32, {{.rows = 2, .count = 65537, .in = Layout::listed, .bands = {1, 0}}});
}

}  // namespace
}  // namespace sheaf::test
