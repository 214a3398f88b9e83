// Members that need pivoting, are badly scaled, or cannot be solved.
#include "tests/dense/checks.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

enum class Method { lu, band, unpivoted_lu, unpivoted_band, cholesky, qr };
constexpr std::array all_methods{Method::lu,       Method::band, Method::unpivoted_lu, Method::unpivoted_band,
                                 Method::cholesky, Method::qr};
constexpr std::array both_layouts{Layout::gapless, Layout::compact};

struct Solved {
  Matrices x;
  std::vector<Index> status;
};

/// A band method takes every diagonal for a band.
Solved solve(Type type, Method method, Layout layout, const Matrices& a, const Matrices& b) {
  const Offset count = std::ssize(a);
  const int n = a[0].rows;
  const bool is_band = method == Method::band || method == Method::unpivoted_band;
  const Held held(type, layout,
                  is_band ? members(count, [&](Offset m) { return band_storage(a[m], n - 1, n - 1); }) : a);
  const Held held_x(type, layout, b);
  const Held tau(type, layout, count, n, 1);
  const HeldLists pivots = method == Method::lu || method == Method::band ? HeldLists(count, n) : HeldLists();
  const HeldLists status(count, 1);
  with_type(type, [&]<class T>() {
    const dense::Batch<T> factors = held.as<T>();
    const dense::Batch<T> x = held_x.as<T>();
    if (is_band) {
      run(device(),
          dense::band_factor_and_solve({n - 1, n - 1}, factors, factors, pivots.batch(), x, x, status.data()));
    } else if (method == Method::cholesky) {
      run(device(), dense::cholesky_factor(factors, factors, status.data()));
      run(device(), dense::cholesky_solve(factors, x, x));
    } else if (method == Method::qr) {
      run(device(), dense::qr_factor(factors, factors, tau.as<T>(), status.data()));
      run(device(), dense::qr_solve(factors, tau.as<T>(), x, x));
    } else {
      run(device(), dense::lu_factor(factors, factors, pivots.batch(), status.data()));
      run(device(), dense::lu_solve(factors, pivots.batch(), x, x));
    }
  });
  return {held_x.read(), status.read_joined()};
}

Matrices sides(Type type, Offset count, int n) {
  return members(count, [&](Offset) { return random_entries(type, n, 1); });
}

std::vector<Index> status_of(Type type, Method method, Layout layout, const Matrices& a) {
  return solve(type, method, layout, a, sides(type, std::ssize(a), a[0].rows)).status;
}

/// Sizes that reach each family of kernels.
std::vector<int> some_sizes() { return is_slow() ? std::vector{3, 7, 18, 35} : std::vector{2, 3, 7, 18, 33, 70}; }

std::string where(Method method, Layout layout, int n) {
  return "method " + std::to_string(int(method)) + ", layout " + std::to_string(int(layout)) + ", size " +
         std::to_string(n);
}

SHEAF_IN_EACH_TYPE(HardInputs);

TEST_P(HardInputs, SmallLeadingEntriesAreExchangedOrFlagged) {
  const Type type = GetParam();
  const Matrices a{from_rows({{0, 1}, {1, 0}}), from_rows({{1e-13, 1}, {1, 1}}), from_rows({{2, 1}, {1, 2}})};
  const Matrix x = from_rows({{1}, {2}});
  const Matrices b = members(3, [&](Offset m) { return a[m] * x; });
  for (const Layout layout : both_layouts) {
    for (const Method method : {Method::lu, Method::band, Method::qr}) {
      SCOPED_TRACE(where(method, layout, 2));
      const Solved solved = solve(type, method, layout, a, b);
      EXPECT_EQ(solved.status, (std::vector{0, 0, 0}));
      for (const Matrix& found : solved.x) EXPECT_LE(relative_error(found, x), 4 * epsilon_of(type));
    }
    for (const Method method : {Method::unpivoted_lu, Method::unpivoted_band})
      EXPECT_EQ(status_of(type, method, layout, a), (std::vector{1, 1, 0})) << where(method, layout, 2);
  }
}

TEST_P(HardInputs, WithoutPivotingEachMultiplierIsJudgedAlone) {
  const long double limit = is_double(GetParam()) ? 0x1p26 : 0x1p12;
  for (const int n : some_sizes()) {
    Matrices a = members(4, [&](Offset) { return identity(n); });
    for (int i = 1; i < n; ++i) a[0](i, 0) = a[2](i, 0) = limit;
    a[1](n - 1, 0) = a[2](n - 1, n - 2) = 2 * limit;
    for (const Layout layout : both_layouts) {
      EXPECT_EQ(status_of(GetParam(), Method::unpivoted_lu, layout, a), (std::vector{0, 1, n - 1, 0}))
          << where(Method::unpivoted_lu, layout, n);
    }
  }
}

TEST_P(HardInputs, ARepeatedRowIsSingularWithoutPivoting) {
  for (const int n : some_sizes()) {
    const Matrices a = members(is_slow() ? 4 : 40, [&](Offset m) {
      Matrix member = positive_definite(GetParam(), n);
      for (int j = 0; j < n; ++j) member(n - 1, j) = member(int(m % (n - 1)), j);
      return member;
    });
    for (const Layout layout : both_layouts) {
      EXPECT_EQ(status_of(GetParam(), Method::unpivoted_lu, layout, a), std::vector(a.size(), n))
          << where(Method::unpivoted_lu, layout, n);
    }
  }
}

TEST_P(HardInputs, AZeroColumnIsNamedWhereverItIs) {
  for (const int n : some_sizes()) {
    Matrices a = members(4, [&](Offset) { return positive_definite(GetParam(), n); });
    for (int i = 0; i < n; ++i) a[0](i, 0) = a[2](i, n - 1) = a[3](i, n / 2) = a[3](i, n - 1) = 0;
    for (const Method method : all_methods) {
      for (const Layout layout : both_layouts) {
        EXPECT_EQ(status_of(GetParam(), method, layout, a), (std::vector{1, 0, n, n / 2 + 1}))
            << where(method, layout, n);
      }
    }
  }
}

TEST_P(HardInputs, ARepeatedRowIsSingular) {
  for (const int n : some_sizes()) {
    const Matrices a = members(is_slow() ? 4 : 12, [&](Offset m) {
      Matrix member = random_entries(GetParam(), n, n);
      for (int j = 0; j < n; ++j) member(n - 1, j) = member(int(m % (n - 1)), j);
      return member;
    });
    const Matrices transposes = members(std::ssize(a), [&](Offset m) { return with(Op::transpose, a[m]); });
    for (const Method method : {Method::lu, Method::band, Method::qr}) {
      for (const Layout layout : both_layouts) {
        EXPECT_EQ(status_of(GetParam(), method, layout, method == Method::qr ? transposes : a),
                  std::vector(a.size(), n))
            << where(method, layout, n);
      }
    }
  }
}

// A CPU does not pack a lone member.
TEST_P(HardInputs, ARepeatedRowIsSingularInALoneMember) {
  for (int row = 0; row < (is_slow() ? 1 : 32); ++row) {
    Matrix member = random_entries(GetParam(), 33, 33);
    for (int j = 0; j < 33; ++j) member(32, j) = member(row, j);
    for (const Method method : {Method::lu, Method::band})
      EXPECT_EQ(status_of(GetParam(), method, Layout::gapless, {member}), std::vector{33}) << row;
  }
}

TEST_P(HardInputs, CholeskyNamesTheFirstMinorThatIsNotPositive) {
  const Matrices a{from_rows({{-1, 0}, {0, 1}}), from_rows({{1, 2}, {2, 1}}), from_rows({{2, 1}, {1, 2}}),
                   from_rows({{1, 1}, {1, 1}})};
  for (const Layout layout : both_layouts)
    EXPECT_EQ(status_of(GetParam(), Method::cholesky, layout, a), (std::vector{1, 2, 0, 2}));
}

TEST_P(HardInputs, ScalingChangesNoSolution) {
  const Type type = GetParam();
  const long double extreme = is_double(type) ? 1e170L : 1e25L;
  // Of the matrix, and of the right-hand side.
  const std::vector<std::pair<long double, long double>> scales{
      {1, 1},       {1e-20, 1e-20},   {1, 1e-12}, {extreme, extreme}, {1 / extreme, 1 / extreme},
      {1, extreme}, {1, 1 / extreme}, {1, 0}};
  for (const int n : {3, 35}) {
    const Matrix a = positive_definite(type, n);
    const Matrix x = random_entries(type, n, 1);
    const Matrices scaled_a = members(std::ssize(scales), [&](Offset m) { return scales[m].first * a; });
    const Matrices scaled_b = members(std::ssize(scales), [&](Offset m) { return scales[m].second * (a * x); });
    for (const Method method : all_methods) {
      for (const Layout layout : both_layouts) {
        const Solved solved = solve(type, method, layout, scaled_a, scaled_b);
        EXPECT_EQ(solved.status, std::vector(scales.size(), 0)) << where(method, layout, n);
        for (std::size_t m = 0; m < scales.size(); ++m) {
          EXPECT_LE(relative_error(solved.x[m], scales[m].second / scales[m].first * x), 20 * epsilon_of(type))
              << where(method, layout, n) << ", member " << m;
        }
      }
    }
  }
}

TEST_P(HardInputs, BadMembersFailAloneAndChangeNoOther) {
  const Type type = GetParam();
  for (const auto& batch : {std::pair{3, is_slow() ? 200 : 2000}, {12, 40}, {40, 9}}) {
    const int n = batch.first;
    const int count = batch.second;
    const Matrices a = members(count, [&](Offset) { return positive_definite(type, n); });
    const Matrices b = sides(type, count, n);
    Matrices bad = a;
    bad[0](n - 1, 1) = not_a_number;
    bad[3](1, 1) = std::numeric_limits<double>::infinity();
    bad[count / 2] = Matrix(n, n, not_a_number);
    bad[count - 1] = Matrix(n, n, 0);
    for (const Method method : all_methods) {
      for (const Layout layout : both_layouts) {
        const Solved before = solve(type, method, layout, a, b);
        const Solved after = solve(type, method, layout, bad, b);
        for (int m = 0; m < count; ++m) {
          const bool is_bad = !are_same(a[m], bad[m]);
          ASSERT_TRUE(before.status[m] == 0 && (after.status[m] != 0) == is_bad &&
                      (is_bad || are_same(before.x[m], after.x[m])))
              << where(method, layout, n) << ", member " << m << ", status " << after.status[m];
        }
      }
    }
  }
}

TEST_P(HardInputs, ANonFiniteEntryIsFlaggedWhereverItIs) {
  constexpr int n = 3;
  for (const double value : {not_a_number, std::numeric_limits<double>::infinity()}) {
    const Matrices a = members(n * n, [&](Offset m) {
      Matrix member = identity(n);
      member.entries[m] = value;
      return member;
    });
    for (const Method method : all_methods) {
      for (const Layout layout : both_layouts) {
        const std::vector<Index> status = status_of(GetParam(), method, layout, a);
        for (int m = 0; m < n * n; ++m) {
          const bool is_read = method != Method::cholesky || m % n >= m / n;
          EXPECT_EQ(status[m] != 0, is_read) << where(method, layout, n) << ", entry " << m << " is " << value;
        }
      }
    }
  }
}

TEST_P(HardInputs, RowsOfVeryDifferentSizesStayStable) {
  const Type type = GetParam();
  for (const int n : some_sizes()) {
    const Matrices a = members(3, [&](Offset) {
      const Matrix even = random_entries(type, n, n);
      return tabulate(n, n, [&](int i, int j) { return even(i, j) * std::ldexp(1.0L, i * 23 % 71 - 35); });
    });
    const Matrices b = members(3, [&](Offset m) { return a[m] * Matrix(n, 1, 1); });
    for (const Method method : {Method::lu, Method::band}) {
      const Solved solved = solve(type, method, Layout::compact, a, b);
      EXPECT_EQ(solved.status, std::vector(3, 0));
      for (int m = 0; m < 3; ++m) EXPECT_LE(backward_error(a[m], solved.x[m], b[m]), 4 * epsilon_of(type));
    }
  }
}

TEST(OneMatrix, ServesManyRightHandSides) {
  seed_entries(4);
  constexpr int n = 7;
  constexpr Type type = Type::real64;
  const int count = 2000;
  const Matrix a = random_entries(type, n, n);
  const Matrices b = sides(type, count, n);
  const Held held(type, Layout::gapless, {a});
  const HeldLists pivots(1, n);
  run(device(), dense::lu_factor(held.as<double>(), held.as<double>(), pivots.batch(), nullptr));
  for (const Layout layout : both_layouts) {
    const Held x(type, layout, b);
    run(device(), dense::lu_solve(dense::strided(held.as<double>().shape.data, count, n, n, n, 0),
                                  dense::strided(pivots.data(), count, n, 1, n, 0), x.as<double>(), x.as<double>()));
    const Matrices found = x.read();
    for (int m = 0; m < count; ++m) ASSERT_LE(backward_error(a, found[m], b[m]), 3 * epsilon_of(type)) << m;
  }
  check_lu(type, {{.rows = n, .depth = count, .count = 1}});
}

}  // namespace
}  // namespace sheaf::test
