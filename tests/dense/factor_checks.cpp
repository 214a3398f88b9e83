// The checks of factorisations and their solves, against LAPACK.
#include <numeric>

#include "tests/dense/checks.hpp"
#include "tests/dense/lapack.hpp"

namespace sheaf::test {
namespace {

struct Case {
  Group group;
  Matrices whole;
  Turned a;
  Turned x;
  Held tau = {};
  HeldLists pivots = {};
  HeldLists status;

  /// `stored` is what the routine is given of the matrices.
  Case(Type type, const Group& g, Matrices matrices, int stored_rows, Matrices stored)
      : group(g),
        whole(std::move(matrices)),
        a(type, g, stored_rows, g.columns, std::move(stored)),
        x(sides_for(type, g, g.rows)),
        status(g.count, 1) {
    if (g.pivots) pivots = HeldLists(g.count, std::min(g.rows, g.columns), g.out == Layout::gaps ? 2 : 0);
  }

  bool all_succeeded() const { return status.read_joined() == std::vector<Index>(group.count, 0); }

  /// Without pivoting, each row stays where it is.
  std::vector<std::vector<Index>> exchanges() const {
    if (group.pivots) return pivots.read();
    std::vector<Index> none(std::min(group.rows, group.columns));
    std::iota(none.begin(), none.end(), 0);
    return {std::size_t(group.count), none};
  }
};

/// Compares the worst of our backward errors with the worst of LAPACK's.
class Level {
 public:
  void add(double ours, double lapacks) {
    ours_ = std::max(ours_, ours);
    lapacks_ = std::max(lapacks_, lapacks);
  }
  testing::AssertionResult is_lapacks(Type type, const Group& g) const {
    const double epsilon = epsilon_of(type);
    // Unpivoted members have a large diagonal, which is rounded at each step but by LAPACK only at each block.
    const double slack = 2 + (g.pivots ? 0 : std::sqrt(g.rows));
    if (std::isfinite(lapacks_) && ours_ <= 4 * lapacks_ + slack * epsilon) return testing::AssertionSuccess();
    return testing::AssertionFailure() << ours_ / epsilon << " epsilons against LAPACK's " << lapacks_ / epsilon;
  }

 private:
  double ours_ = 0;
  double lapacks_ = 0;
};

/// Whether the pivots are LAPACK's up to the first near tie, which rounding may decide either way. `band_diagonal` is
/// the row of band storage that holds the diagonal.
bool pivots_agree(Type type, const std::vector<Index>& ours, const lapack::Lu& lu, int band_diagonal = -1) {
  const int k = static_cast<int>(std::ranges::mismatch(ours, lu.pivots).in1 - ours.begin());
  if (k == std::ssize(ours)) return true;
  const int diagonal = band_diagonal < 0 ? k : band_diagonal;
  const Wide pivot = lu.factors(diagonal, k);
  const double closeness = 0x1p-19 + 16 * k * epsilon_of(type);
  for (int i = diagonal + 1; i < lu.factors.rows; ++i) {
    if (dense::magnitude(lu.factors(i, k) * pivot) >= (1 - closeness) * dense::magnitude(pivot)) return true;
  }
  return false;
}

/// How far results may lie from LAPACK's when the matrix is well conditioned.
double forward_tolerance(Type type, const Group& g) { return (12 + 2 * std::sqrt(g.rows)) * epsilon_of(type); }

std::vector<Case> factored_by_lu(Type type, const Groups& groups) {
  std::vector<Case> cases;
  for (const Group& g : groups) {
    const Matrices a =
        members(g.count, [&](Offset) { return random_entries(type, g.rows, g.columns, g.pivots ? 0 : 2 * g.rows); });
    cases.emplace_back(type, g, a, g.rows, a);
  }
  run_all(type, cases, []<class T>(const Case& c) {
    return dense::lu_factor(c.a.from<T>(), c.a.to<T>(), c.pivots.batch(), c.status.data());
  });
  return cases;
}

Groups made_square(Groups groups) {
  for (Group& g : groups) g.columns = g.rows;
  return groups;
}

template <class Condition>
std::vector<const Case*> those(const std::vector<Case>& cases, const Condition& condition) {
  std::vector<const Case*> chosen;
  for (const Case& c : cases) {
    if (condition(c.group)) chosen.push_back(&c);
  }
  return chosen;
}

/// Random lopsided bands are too ill conditioned, so those are dominant, with rows scaled to need exchanges.
Matrix random_band(Type type, const Group& g) {
  const int lower = g.bands.lower;
  const int upper = g.bands.upper;
  const bool is_dominant = !g.pivots || lower != upper || lower < 2;
  const Matrix values = random_entries(type, g.rows, lower + upper + 1);
  return tabulate(g.rows, g.rows, [&](int i, int j) {
    if (i - j > lower || j - i > upper) return Wide(0);
    const Wide value = values(i, j - i + lower) + Wide(is_dominant && i == j ? 2 * values.columns : 0);
    return rounded(type, value) * (is_dominant && g.pivots ? 1.0L / (1 << i * 5 % 9) : 1);
  });
}

}  // namespace

void check_lu(Type type, const Groups& groups) {
  const auto is_square = [](const Group& g) { return g.rows == g.columns; };
  const std::vector<Case> cases = factored_by_lu(type, groups);
  run_all(type, those(cases, is_square), []<class T>(const Case* c) {
    return dense::lu_solve(c->a.to<T>(), c->pivots.batch(), c->x.from<T>(), c->x.to<T>(), c->group.op);
  });
  for (const Case& c : cases) {
    const Group& g = c.group;
    SCOPED_TRACE("LU" + describe(type, g));
    ASSERT_TRUE(c.all_succeeded());
    const Matrices factors = c.a.read();
    const Matrices x = c.x.read();
    const auto pivots = c.exchanges();
    Level of_factors;
    Level of_solutions;
    for (Offset m = 0; m < g.count; ++m) {
      const Matrix& a = c.whole[m];
      const lapack::Lu lu = lapack::getrf(type, a);
      ASSERT_TRUE(pivots_agree(type, pivots[m], lu)) << "member " << m;
      of_factors.add(lu_error(a, factors[m], pivots[m]), lu_error(a, lu.factors, lu.pivots));
      if (!is_square(g)) continue;
      const Matrix& b = c.x.given()[m];
      const Matrix seen = with(g.op, a);
      of_solutions.add(backward_error(seen, x[m], b), backward_error(seen, lapack::getrs(type, g.op, lu, b), b));
    }
    ASSERT_TRUE(of_factors.is_lapacks(type, g));
    ASSERT_TRUE(of_solutions.is_lapacks(type, g));
  }
}

void check_inverse(Type type, const Groups& groups) {
  Groups square = made_square(groups);
  for (Group& g : square) g.depth = g.rows;
  const std::vector<Case> cases = factored_by_lu(type, square);
  run_all(type, cases,
          []<class T>(const Case& c) { return dense::lu_invert(c.a.to<T>(), c.pivots.batch(), c.x.to<T>()); });
  for (const Case& c : cases) {
    const Matrices inverses = c.x.read();
    const Matrix one = identity(c.group.rows);
    Level level;
    for (Offset m = 0; m < c.group.count; ++m) {
      const Matrix& a = c.whole[m];
      level.add(backward_error(a, inverses[m], one),
                backward_error(a, lapack::getrs(type, Op::none, lapack::getrf(type, a), one), one));
    }
    ASSERT_TRUE(level.is_lapacks(type, c.group)) << "inverse" << describe(type, c.group);
  }
}

void check_cholesky(Type type, const Groups& groups) {
  std::vector<Case> cases;
  for (const Group& g : made_square(groups)) {
    const Matrices a = members(g.count, [&](Offset) { return positive_definite(type, g.rows); });
    cases.emplace_back(type, g, a, g.rows,
                       members(g.count, [&](Offset m) { return only(Triangle::lower, a[m], filler(m)); }));
  }
  run_all(type, cases,
          []<class T>(const Case& c) { return dense::cholesky_factor(c.a.from<T>(), c.a.to<T>(), c.status.data()); });
  run_all(type, cases,
          []<class T>(const Case& c) { return dense::cholesky_solve(c.a.to<T>(), c.x.from<T>(), c.x.to<T>()); });
  for (const Case& c : cases) {
    const Group& g = c.group;
    SCOPED_TRACE("Cholesky" + describe(type, g));
    ASSERT_TRUE(c.all_succeeded());
    const Matrices factors = c.a.read();
    const Matrices x = c.x.read();
    for (Offset m = 0; m < g.count; ++m) {
      const Matrix& a = c.whole[m];
      ASSERT_LE(relative_error(only(Triangle::lower, factors[m]), lapack::potrf(type, a)), forward_tolerance(type, g))
          << "member " << m;
      ASSERT_LE(backward_error(a, x[m], c.x.given()[m]), 4 * epsilon_of(type)) << "member " << m;
      ASSERT_TRUE(!g.in_place || are_same(factors[m], only(Triangle::lower, factors[m], filler(m))))
          << "the upper triangle of member " << m;
    }
  }
}

void check_qr(Type type, const Groups& groups) {
  const auto is_tall = [](const Group& g) { return g.rows >= g.columns; };
  std::vector<Case> cases;
  for (const Group& g : groups) {
    const double boost = 3 * std::sqrt(g.rows + g.columns);
    const Matrices a = members(g.count, [&](Offset) { return random_entries(type, g.rows, g.columns, boost); });
    cases.emplace_back(type, g, a, g.rows, a).tau = Held(type, g.out, g.count, std::min(g.rows, g.columns), 1);
  }
  run_all(type, cases, []<class T>(const Case& c) {
    return dense::qr_factor(c.a.from<T>(), c.a.to<T>(), c.tau.as<T>(), c.status.data());
  });
  run_all(type, those(cases, is_tall), []<class T>(const Case* c) {
    return dense::qr_solve(c->a.to<T>(), c->tau.as<T>(), c->x.from<T>(), c->x.to<T>(), c->group.op);
  });
  for (const Case& c : cases) {
    const Group& g = c.group;
    SCOPED_TRACE("QR" + describe(type, g));
    ASSERT_TRUE(c.all_succeeded());
    const Matrices factors = c.a.read();
    const Matrices tau = c.tau.read();
    const Matrices x = c.x.read();
    const double tolerance = forward_tolerance(type, g);
    for (Offset m = 0; m < g.count; ++m) {
      const lapack::Qr qr = lapack::geqrf(type, c.whole[m]);
      ASSERT_LE(relative_error(factors[m], qr.factors), tolerance) << "member " << m;
      ASSERT_LE(relative_error(tau[m], qr.tau), tolerance) << "member " << m;
      if (!is_tall(g) || g.columns == 0) continue;
      // LAPACK too leaves the residual, turned by Q, below a least-squares solution.
      const Matrix expected = lapack::gels(type, with(g.op, c.whole[m]), c.x.given()[m]);
      ASSERT_LE(relative_error(x[m], expected), 2 * tolerance) << "member " << m;
    }
  }
}

void check_band(Type type, const Groups& groups) {
  std::vector<Case> cases;
  std::vector<Case> in_one_step;
  for (const Group& g : made_square(groups)) {
    Matrices a = members(g.count, [&](Offset) { return random_band(type, g); });
    const Matrices stored =
        members(g.count, [&](Offset m) { return band_storage(a[m], g.bands.lower, g.bands.upper); });
    cases.emplace_back(type, g, std::move(a), g.bands.storage_rows(), stored);
    in_one_step.emplace_back(type, g, Matrices(), g.bands.storage_rows(), stored);
  }
  run_all(type, cases, []<class T>(const Case& c) {
    return dense::band_factor(c.group.bands, c.a.from<T>(), c.a.to<T>(), c.pivots.batch(), c.status.data());
  });
  run_all(type, cases, []<class T>(const Case& c) {
    return dense::band_solve(c.group.bands, c.a.to<T>(), c.pivots.batch(), c.x.from<T>(), c.x.to<T>(), c.group.op);
  });
  run_all(type, in_one_step, []<class T>(const Case& c) {
    return dense::band_factor_and_solve(c.group.bands, c.a.from<T>(), c.a.to<T>(), c.pivots.batch(), c.x.from<T>(),
                                        c.x.to<T>(), c.status.data());
  });
  for (std::size_t k = 0; k < cases.size(); ++k) {
    for (const Case* c : {&cases[k], &in_one_step[k]}) {
      const Group& g = c->group;
      const Op op = c == &cases[k] ? g.op : Op::none;
      SCOPED_TRACE((c == &cases[k] ? "band" : "band in one step") + describe(type, g));
      ASSERT_TRUE(c->all_succeeded());
      const Matrices factors = c->a.read();
      const Matrices x = c->x.read();
      const auto pivots = c->exchanges();
      Level of_factors;
      Level of_solutions;
      for (Offset m = 0; m < g.count; ++m) {
        const Matrix a = with(op, cases[k].whole[m]);
        const Matrix& b = c->x.given()[m];
        const auto error_with = [&](const lapack::Lu& lu) {
          return backward_error(a, lapack::gbtrs(type, g.bands.lower, g.bands.upper, op, lu, b), b);
        };
        const lapack::Lu lu = lapack::gbtrf(type, g.bands.lower, g.bands.upper, c->a.given()[m]);
        ASSERT_TRUE(pivots_agree(type, pivots[m], lu, g.bands.lower + g.bands.upper)) << "member " << m;
        const double lapacks = error_with(lu);
        of_factors.add(error_with({factors[m], pivots[m]}), lapacks);
        of_solutions.add(backward_error(a, x[m], b), lapacks);
      }
      ASSERT_TRUE(of_factors.is_lapacks(type, g));
      ASSERT_TRUE(of_solutions.is_lapacks(type, g));
    }
  }
}

}  // namespace sheaf::test
