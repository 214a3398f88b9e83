// The checks of copies, products and triangular solves, against extended precision.
#include <sstream>

#include "tests/dense/checks.hpp"

namespace sheaf::test {
namespace {

/// c = alpha op(a) second_op(b) + beta c, with NaN in every operand that must not be read.
struct Product {
  Group group;
  Matrices a, b, c;
  Held held_a, held_b, held_c;

  Product(Type type, const Group& g, bool b_is_a) : group(g) {
    const auto draw = [&](Op op, int rows, int columns, bool is_read, Layout layout, Matrices& host) {
      if (op != Op::none) std::swap(rows, columns);
      host = members(g.count, [&](Offset) {
        return is_read ? random_entries(type, rows, columns) : Matrix(rows, columns, not_a_number);
      });
      return Held(type, layout, g.count, rows, columns, host);
    };
    held_a = draw(g.op, g.rows, g.depth, g.alpha != Wide(0), g.in, a);
    held_c = draw(Op::none, g.rows, g.columns, g.beta != Wide(0), g.out, c);
    if (b_is_a) {
      b = members(g.count, [&](Offset m) { return with(g.op, a[m]); });
    } else {
      held_b = draw(g.second_op, g.depth, g.columns, g.alpha != Wide(0), g.in_place ? g.out : g.in, b);
    }
  }

  void check(Type type) const {
    const Group& g = group;
    const Matrices results = held_c.read();
    for (Offset m = 0; m < g.count; ++m) {
      const Matrix zero(g.rows, g.columns);
      const Matrix product =
          g.alpha == Wide(0) ? zero : rounded(type, g.alpha) * (with(g.op, a[m]) * with(g.second_op, b[m]));
      const Matrix kept = g.beta == Wide(0) ? zero : rounded(type, g.beta) * c[m];
      const long double scale = norm(product) + norm(kept) + std::abs(g.alpha) * std::sqrt(g.depth);
      ASSERT_LE(norm(only(g.part, results[m] - (product + kept))), (2 + std::sqrt(g.depth)) * epsilon_of(type) * scale)
          << "product, member " << m << describe(type, g);
      const Matrix untouched = tabulate(
          g.rows, g.columns, [&](int i, int j) { return is_in(g.part, i, j) ? results[m](i, j) : c[m](i, j); });
      ASSERT_TRUE(are_same(results[m], untouched)) << "other triangle, member " << m << describe(type, g);
    }
  }
};

}  // namespace

std::string describe(Type type, const Group& g) {
  std::ostringstream text;
  text << " of " << g.count << ": " << name_of(type) << ' ' << g.rows << " x " << g.columns << ", depth " << g.depth
       << ", layouts " << int(g.in) << ' ' << int(g.out) << (g.in_place ? " in place" : "") << ", ops " << int(g.op)
       << ' ' << int(g.second_op) << ", alpha " << g.alpha << ", beta " << g.beta << ", part " << int(g.part)
       << ", side " << int(g.side) << ", diagonal " << int(g.diagonal) << ", bands " << g.bands.lower << ' '
       << g.bands.upper << (g.pivots ? "" : ", no pivots");
  return text.str();
}

Turned::Turned(Type type, const Group& group, int rows, int columns, Matrices contents)
    : in_place_(group.in_place), given_(std::move(contents)) {
  (in_place_ ? to_ : from_) = Held(type, in_place_ ? group.out : group.in, group.count, rows, columns, given_);
  if (!in_place_) to_ = Held(type, group.out, group.count, rows, columns);
}

Matrices Turned::read() const {
  if (!in_place_ && !std::ranges::equal(from_.read(), given_, are_same))
    throw std::runtime_error("a job changed its input");
  return to_.read();
}

Turned sides_for(Type type, const Group& group, int rows) {
  return {type, group, rows, group.depth,
          members(group.count, [&](Offset) { return random_entries(type, rows, group.depth); })};
}

void check_copy(Type type, const Groups& groups) {
  std::vector<Turned> cases;
  for (Group g : groups) {
    g.depth = g.columns;
    cases.push_back(sides_for(type, g, g.rows));
  }
  run_all(type, cases, []<class T>(const Turned& c) { return dense::copy(c.from<T>(), c.to<T>()); });
  for (std::size_t k = 0; k < cases.size(); ++k)
    ASSERT_TRUE(std::ranges::equal(cases[k].read(), cases[k].given(), are_same)) << "copy" << describe(type, groups[k]);
}

void check_gemm(Type type, const Groups& groups) {
  std::vector<Product> cases;
  for (const Group& g : groups) cases.emplace_back(type, g, false);
  run_all(type, cases, []<class T>(const Product& c) {
    const Group& g = c.group;
    const dense::Batch<T> a = c.held_a.as<T>().with(g.op);
    const dense::Batch<T> b = c.held_b.as<T>().with(g.second_op);
    return g.columns == 1 && g.part == Triangle::both
               ? dense::gemv(narrowed<T>(g.alpha), a, b, narrowed<T>(g.beta), c.held_c.as<T>())
               : dense::gemm(narrowed<T>(g.alpha), a, b, narrowed<T>(g.beta), c.held_c.as<T>(), g.part);
  });
  for (const Product& c : cases) c.check(type);
}

void check_syrk(Type type, const Groups& groups) {
  std::vector<Product> cases;
  for (Group g : groups) {
    g.columns = g.rows;
    if (g.second_op == Op::none) g.second_op = Op::transpose;
    if (g.part == Triangle::both) g.part = Triangle::lower;
    cases.emplace_back(type, g, true);
  }
  run_all(type, cases, []<class T>(const Product& c) {
    const Group& g = c.group;
    return dense::syrk(narrowed<T>(g.alpha), c.held_a.as<T>().with(g.op), narrowed<T>(g.beta), c.held_c.as<T>(), g.part,
                       g.second_op);
  });
  for (const Product& c : cases) c.check(type);
}

void check_trsm(Type type, const Groups& groups) {
  struct Case {
    Group group;
    Matrices a;
    Held held_a = {};
    Turned x = {};
  };
  std::vector<Case> cases;
  for (Group g : groups) {
    const int n = g.rows;
    if (g.part == Triangle::both) g.part = Triangle::lower;
    const bool is_unit = g.diagonal == dense::Diagonal::unit;
    // Small entries beside the diagonal keep the solution in range.
    const Wide shrink = 1.0 / std::bit_ceil(unsigned(n));
    Case c{g, members(g.count, [&](Offset) { return shrink * random_entries(type, n, n, n); })};
    Matrices stored = members(g.count, [&](Offset m) { return only(g.part, c.a[m], filler(m)); });
    for (Offset m = 0; is_unit && m < g.count; ++m) {
      for (int i = 0; i < n; ++i) {
        c.a[m](i, i) = 1;
        stored[m](i, i) = filler(m);
      }
    }
    c.held_a = Held(type, g.in, g.count, n, n, stored);
    if (g.side == dense::Side::right) std::swap(g.rows, g.depth);
    c.x = g.alpha == Wide(0)
              ? Turned(type, g, g.rows, g.depth, Matrices(g.count, Matrix(g.rows, g.depth, not_a_number)))
              : sides_for(type, g, g.rows);
    cases.push_back(std::move(c));
  }
  run_all(type, cases, []<class T>(const Case& c) {
    const Group& g = c.group;
    return dense::trsm(g.side, g.part, g.op, g.diagonal, narrowed<T>(g.alpha), c.held_a.template as<T>(),
                       c.x.template from<T>(), c.x.template to<T>());
  });
  for (const Case& c : cases) {
    const Group& g = c.group;
    const Matrices x = c.x.read();
    const Op sideways = g.side == dense::Side::left ? Op::none : Op::transpose;
    for (Offset m = 0; m < g.count; ++m) {
      const double error = g.alpha == Wide(0)
                               ? static_cast<double>(norm(x[m]))
                               : backward_error(with(sideways, with(g.op, only(g.part, c.a[m]))), with(sideways, x[m]),
                                                with(sideways, rounded(type, g.alpha) * c.x.given()[m]));
      ASSERT_LE(error, (2 + std::sqrt(g.rows) / 2) * epsilon_of(type)) << "trsm, member " << m << describe(type, g);
    }
  }
}

}  // namespace sheaf::test
