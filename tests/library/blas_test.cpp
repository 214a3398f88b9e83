#include "tests/library/blas_support.hpp"

namespace sheaf::test {
namespace {

using namespace blas;
using blas::Method;

constexpr Offset many = 1000000;
constexpr Scalar nan = std::numeric_limits<Scalar>::quiet_NaN();
const Form lower{Op::none, Structure::triangular};

template <class T>
class Blas : public testing::Test {
 protected:
  static T narrowed(Complex value) {
    if constexpr (std::same_as<T, Scalar>) {
      return value.real();
    } else {
      return value;
    }
  }
  static std::vector<T> narrowed(const std::vector<Complex>& values) {
    std::vector<T> result;
    result.reserve(values.size());
    for (const Complex value : values) result.push_back(narrowed(value));
    return result;
  }

  T draw() {
    std::uniform_real_distribution<Scalar> part(-1, 1);
    return narrowed(Complex{part(random_), part(random_)});
  }
  /// Mostly 0 or 1, which take other paths.
  T factor() { return random_() % 3 == 0 ? draw() : T(Scalar(random_() % 3 > 0)); }
  Full draw(Index rows, Index columns) {
    return tabulate(rows, columns, [&](Index, Index) { return draw(); });
  }
  UserArrays draw_arrays(const Layout& layout, Index rows, Index columns, unsigned longest = 9) {
    UserArrays arrays = random_pattern(layout, rows, columns, random_, longest);
    arrays.values = draw(Index(arrays.sizes.entries), arrays.block() * arrays.block()).numbers;
    return arrays;
  }

  template <class I = std::int64_t>
  static Matrix<T> make(const UserArrays& arrays, Fill fill = Fill::none) {
    const std::vector<I> major(arrays.major.begin(), arrays.major.end());
    const std::vector<I> minor(arrays.minor.begin(), arrays.minor.end());
    const std::vector<T> values = narrowed(arrays.values);
    if (arrays.layout.place == Place::host) {
      return {device(), arrays.layout, arrays.sizes, major.data(), minor.data(), values.data(), fill};
    }
    return {device(),
            arrays.layout,
            arrays.sizes,
            Array<I>(device(), "test", major).data(),
            Array<I>(device(), "test", minor).data(),
            Array<T>(device(), "test", values).data(),
            fill};
  }

  /// With 64-bit major and 32-bit minor indices.
  static UserArrays exported(const Matrix<T>& a, const Layout& layout = {}) {
    UserArrays arrays{layout, a.sizes(layout)};
    arrays.major.resize(layout.format == Format::coo ? arrays.sizes.entries : arrays.lines() + 1);
    std::vector<std::int32_t> minor(arrays.sizes.entries);
    std::vector<T> values(minor.size() * arrays.block() * arrays.block());
    if (layout.place == Place::host) {
      a.export_to(layout, arrays.major.data(), minor.data(), values.data());
    } else {
      const Array<std::int64_t> majors(device(), "test", arrays.major.size());
      const Array<std::int32_t> minors(device(), "test", minor.size());
      const Array<T> numbers(device(), "test", values.size());
      a.export_to(layout, majors.data(), minors.data(), numbers.data());
      arrays.major = majors.to_host();
      minor = minors.to_host();
      values = numbers.to_host();
    }
    arrays.minor.assign(minor.begin(), minor.end());
    arrays.values.assign(values.begin(), values.end());
    EXPECT_TRUE(arrays.is_sorted());
    return arrays;
  }

  /// A dense matrix on the device, with NaN in its gaps.
  struct Held {
    Index rows;
    Index columns;
    bool by_row;
    Offset leading;
    Array<T> array;

    explicit Held(const Full& full, Order order = Order::column_major, int gap = 0, bool is_nan = false)
        : rows(full.rows),
          columns(full.columns),
          by_row(order == Order::row_major),
          leading((by_row ? columns : rows) + gap) {
      std::vector<T> host(leading * (by_row ? rows : columns), nan);
      if (!is_nan) tabulate(rows, columns, [&](Index i, Index j) { return host[place(i, j)] = narrowed(full(i, j)); });
      array = {device(), "test", host};
    }
    Offset place(Index i, Index j) const { return by_row ? i * leading + j : j * leading + i; }
    T* data() const { return array.data(); }
    Full full() const {
      const std::vector<T> host = array.to_host();
      const auto is_set = [](T value) { return !std::isnan(std::real(value)); };
      EXPECT_EQ(std::ranges::count_if(host, is_set), rows * columns);
      return tabulate(rows, columns, [&](Index i, Index j) { return host[place(i, j)]; });
    }
  };

  void check_product(const Matrix<T>& a, const Full& stored, const Form& form, Index columns, Order order, T alpha) {
    const Full op = seen_as(form, stored);
    const Full x = draw(op.columns, columns);
    const Full y = draw(op.rows, columns);
    const T beta = factor();
    const Held input(x, order, int(random_() % 2), alpha == T(0));
    const Held result(y, order, int(random_() % 2 * 3), beta == T(0));
    a.multiply(form, alpha, input.data(), beta, result.data(), {columns, order, input.leading, result.leading});
    EXPECT_TRUE(agree(result.full(), combined(alpha, op * x, beta, y))) << columns << " columns, order " << int(order);
  }

  void check_dot(const Matrix<T>& a, const Full& stored, const Form& form) {
    const Full op = seen_as(form, stored);
    const Full x = draw(op.columns, 1);
    const Full y = draw(op.rows, 1);
    const T alpha = factor();
    const T beta = factor();
    const Held input(x);
    const Held result(y, Order::column_major, 0, beta == T(0));
    const Held other(draw(op.rows, 1));
    const Held& w = *std::array{&result, &other, &input}[random_() % (op.rows == op.columns ? 3 : 2)];
    const T dot = a.multiply_dot(form, alpha, input.data(), beta, result.data(), w.data());
    const Full expected = combined(alpha, op * x, beta, y);
    EXPECT_TRUE(agree(result.full(), expected));
    EXPECT_TRUE(agree({1, 1, {dot}}, seen_as({Op::adjoint}, w.full()) * expected));
  }

  void check_solve(const Matrix<T>& a, const Full& stored, const Form& form, Index columns, Order order) {
    const Full b = draw(stored.rows, columns);
    const T alpha = random_() % 2 == 0 ? draw() : T(1);
    const Held input(b, order, int(random_() % 2));
    const Held other(b, order, int(random_() % 2 * 3), true);
    const Held& result = random_() % 2 == 0 ? input : other;
    a.solve(form, alpha, input.data(), result.data(), {columns, order, input.leading, result.leading});
    EXPECT_TRUE(agree(seen_as(form, stored) * result.full(), combined(alpha, b, 0, b))) << name_of(form);
  }

  std::mt19937 random_{7};
};

using ValueTypes = testing::Types<Scalar, Complex>;
TYPED_TEST_SUITE(Blas, ValueTypes);

std::vector<Layout> all_layouts() {
  std::vector<Layout> layouts;
  for (int k = 0; k < 24; ++k) {
    const int kind = k / 4;
    layouts.push_back({Format(std::min(kind, 3)), k % 2, Place(k / 2 % 2), std::max(1, kind - 2), Order(kind % 2)});
  }
  return layouts;
}

TYPED_TEST(Blas, EveryLayoutComesInAndGoesOut) {
  const std::vector<Layout> layouts = all_layouts();
  for (const Layout& layout : layouts) {
    for (const auto& [rows, columns] : {std::pair{18, 12}, {12, 30}, {6, 0}, {0, 6}, {0, 0}}) {
      SCOPED_TRACE(testing::Message() << "layout " << &layout - layouts.data() << ", " << rows << " x " << columns);
      UserArrays given = this->draw_arrays(layout, rows, columns);
      Matrix<TypeParam> a =
          this->random_() % 2 ? this->make(given, Fill::diagonal) : this->template make<std::int32_t>(given);
      const UserArrays out = this->exported(a, layouts[this->random_() % layouts.size()]);
      EXPECT_TRUE(agree(out.full(), given.full()));
      EXPECT_TRUE(agree(this->exported(this->make(out)).full(), given.full()));

      given.values = this->draw(1, Index(given.values.size())).numbers;
      a.set_values(this->narrowed(given.values).data());
      this->check_product(a, given.full(), {}, 1, Order::column_major, 1);
    }
  }
}

TYPED_TEST(Blas, SortsInPlace) {
  for (const Format format : {Format::csr, Format::csc, Format::coo, Format::bsr}) {
    UserArrays arrays = this->draw_arrays({format, 1, Place::host, 2}, 14, 10);
    const Full before = arrays.full();
    std::vector<TypeParam> values = this->narrowed(arrays.values);
    arrays.sizes.entries =
        sort(device(), arrays.layout, arrays.sizes, arrays.major.data(), arrays.minor.data(), values.data());
    arrays.values.assign(values.begin(), values.end());
    EXPECT_TRUE(arrays.is_sorted());
    EXPECT_TRUE(agree(arrays.full(), before));
  }
}

TYPED_TEST(Blas, EveryFormMultipliesByEveryMethod) {
  for (const auto& [rows, columns, longest] : {std::array{19, 19, 9}, {7, 33, 40}, {5, 5, 0}, {3, 0, 0}}) {
    const UserArrays given = this->draw_arrays({}, rows, columns, longest);
    const Full stored = given.full();
    Matrix<TypeParam> a = this->make(given);
    for (const Form& form : all_forms(rows == columns)) {
      for (const Offset calls : {Offset{0}, Offset{20}, many}) {
        SCOPED_TRACE(name_of(form) + ", calls " + std::to_string(calls) + ", rows " + std::to_string(rows));
        a.expect(Operation::vector_product, form, calls);
        a.optimize();
        this->check_product(a, stored, form, 1, Order::column_major, 1);
        this->check_product(a, stored, form, 1, Order::row_major, this->factor());
        for (const Order order : {Order::row_major, Order::column_major}) {
          this->check_product(a, stored, form, 2 + Index(this->random_() % 8), order, this->draw());
        }
        this->check_dot(a, stored, form);
        a.expect(Operation::vector_product, form, 0);
      }
    }
  }
}

TYPED_TEST(Blas, EveryTriangleSolves) {
  UserArrays given = this->draw_arrays({Format::coo}, 21, 21, 5);
  Matrix<TypeParam> a = this->make(given, Fill::diagonal);
  Full stored = given.full();
  for (int round = 0; round < 2; ++round) {
    const TypeParam shift = this->narrowed(Complex{3, 2});
    a.add_to_diagonal(shift);
    for (Index i = 0; i < 21; ++i) stored(i, i) += shift;
    for (const Form& form : all_forms()) {
      if (form.structure != Structure::triangular) continue;
      this->check_solve(a, stored, form, 1, Order::column_major);
      this->check_solve(a, stored, form, 1 + Index(this->random_() % 9), Order(this->random_() % 2));
    }
  }
}

TYPED_TEST(Blas, MakesCopiesSumsAndProducts) {
  using M = Matrix<TypeParam>;
  for (const auto& [rows, columns] : {std::pair{11, 11}, {6, 13}, {4, 0}}) {
    const UserArrays first = this->draw_arrays({}, rows, columns, 4);
    const UserArrays second = this->draw_arrays({Format::csc}, rows, columns, 4);
    const M a = this->make(first);
    const M b = this->make(second);
    const std::vector<Form> forms = all_forms(rows == columns);
    for (const Form& form : forms) {
      SCOPED_TRACE(name_of(form) + ", rows " + std::to_string(rows));
      const Full left = seen_as(form, first.full());
      EXPECT_TRUE(agree(this->exported(a.copy(form)).full(), left));
      const Form other = rows == columns ? forms[this->random_() % forms.size()] : form;
      const TypeParam alpha = this->factor();
      const TypeParam beta = this->draw();
      EXPECT_TRUE(agree(this->exported(M::sum(alpha, a, form, beta, b, other)).full(),
                        combined(alpha, left, beta, seen_as(other, second.full()))));
      if (rows == columns) {
        EXPECT_TRUE(agree(this->exported(M::product(a, form, b, other)).full(), left * seen_as(other, second.full())));
      } else {
        EXPECT_TRUE(agree(this->exported(gram(a, form.op)).full(), left * seen_as({Op::adjoint}, left)));
      }
    }
    const Full expected = combined(1, first.full(), 1, second.full()) * seen_as({Op::transpose}, first.full());
    this->check_product((a + b) * transpose(a), expected, {Op::adjoint}, 1, Order::column_major, 1);
  }
}

TYPED_TEST(Blas, InspectionsFollowNewValues) {
  UserArrays given = this->draw_arrays({Format::coo}, 17, 17, 5);
  Matrix<TypeParam> a = this->make(given, Fill::diagonal);
  const std::array forms{Form{}, Form{Op::adjoint}, Form{Op::none, Structure::hermitian, Triangle::upper}};
  for (const Form& form : forms) a.expect(Operation::vector_product, form, many);
  a.expect(Operation::solve, lower, 1);
  a.optimize();
  const std::size_t kept = a.bytes().optimized;
  Full stored;
  const auto check = [&] {
    for (const Form& form : forms) this->check_product(a, stored, form, 1, Order::column_major, 1);
    EXPECT_EQ(a.bytes().optimized, kept);
  };

  given.values = this->draw(1, Index(given.values.size())).numbers;
  a.set_values(Array<TypeParam>(device(), "test", this->narrowed(given.values)).data(), Place::device);
  stored = given.full();
  check();

  const Full diagonal = tabulate(17, 1, [&](Index, Index) { return this->draw() + 4.0; });
  const typename TestFixture::Held held(diagonal);
  a.set_diagonal(held.data());
  for (Index i = 0; i < 17; ++i) stored(i, i) = diagonal(i, 0);
  check();

  a.add_to_diagonal(2, held.data());
  for (Index i = 0; i < 17; ++i) stored(i, i) *= 3;
  a.optimize();
  check();
  a.get_diagonal(held.data());
  EXPECT_TRUE(agree(held.full(), combined(3, diagonal, 0, diagonal)));

  const TypeParam value = this->draw() + 2.0;
  a.set_value(5, 5, value);
  stored(5, 5) = value;
  check();
  this->check_solve(a, stored, lower, 1, Order::column_major);
}

TYPED_TEST(Blas, ArrowMatrix) {
  const Index size = is_slow() ? 1500 : 100000;
  UserArrays arrow{{Format::coo}, {size, size, 2 * Offset{size} - 1}};
  for (Index k = size - 1; k > -size; --k) {
    arrow.major.push_back(std::max(k, 0));
    arrow.minor.push_back(std::max(-k, 0));
    arrow.values.emplace_back(k >= 0 ? 1 : 2);
  }
  Matrix<TypeParam> a = this->make(arrow);
  const typename TestFixture::Held ones(tabulate(size, 1, [](Index, Index) { return 1; }));
  const Array<TypeParam> y(device(), "test", size);
  for (const Offset calls : {Offset{0}, many}) {
    for (const auto& [form, each] : {std::pair{Form{}, 2.0},
                                     {{Op::transpose}, 1},
                                     {{Op::none, Structure::symmetric}, 1},
                                     {{Op::none, Structure::triangular, Triangle::upper}, 2}}) {
      a.expect(Operation::vector_product, form, calls);
      a.optimize();
      const TypeParam total = a.multiply_dot(form, 1, ones.data(), 0, y.data(), ones.data());
      EXPECT_EQ(y.to_host()[0], 1 + each * (size - 1)) << name_of(form);
      EXPECT_EQ(total, 1.0 + (form.structure == Structure::general ? 3 : 2) * (size - 1)) << name_of(form);
      a.expect(Operation::vector_product, form, 0);
    }
  }
}

using RealBlas = Blas<Scalar>;

TEST_F(RealBlas, HintsAndTheLimitChooseTheMethod) {
  const UserArrays given = draw_arrays({}, 60, 60);
  Matrix<Scalar> a = make(given);
  const Form turned{Op::transpose};
  const auto method_after = [&](Operation operation, const Form& form, Offset calls) {
    a.expect(operation, form, calls);
    a.optimize();
    return a.method(operation, form);
  };
  EXPECT_EQ(method_after(Operation::vector_product, {}, 2), Method::stored);
  EXPECT_EQ(method_after(Operation::dense_product, {}, many), Method::stored);
  EXPECT_EQ(method_after(Operation::vector_product, lower, 2), Method::stored);
  EXPECT_EQ(a.bytes().optimized, 0);
  EXPECT_EQ(method_after(Operation::vector_product, {}, 2 * many), Method::sliced);
  const std::size_t slices = a.bytes().optimized;
  EXPECT_EQ(method_after(Operation::dense_product, lower, many), Method::copy);
  EXPECT_EQ(method_after(Operation::vector_product, turned, many), Method::sliced);

  for (const std::size_t limit : {a.bytes().optimized - 1, slices, slices - 1, std::size_t{0}}) {
    a.limit_memory(limit);
    EXPECT_LE(a.bytes().optimized, limit);
    a.optimize();
    EXPECT_EQ(a.method(Operation::vector_product), limit >= slices ? Method::sliced : Method::stored);
    EXPECT_NE(a.method(Operation::vector_product, turned), Method::sliced);
    for (const Form& form : {Form{}, lower, turned}) check_product(a, given.full(), form, 1, Order::column_major, 2);
    check_solve(a, given.full(), {Op::transpose, Structure::triangular, Triangle::upper, Diagonal::unit}, 1,
                Order::column_major);
    EXPECT_LE(a.bytes().optimized, limit);
  }
}

TEST_F(RealBlas, MemoryStaysFlatAndIsAllCounted) {
  const UserArrays given = draw_arrays({}, 30, 30);
  const Held x(draw(30, 1));
  const Held y(draw(30, 1));
  Matrix<Scalar> a = make(given);
  a.expect(Operation::vector_product, {Op::transpose}, many);
  a.optimize();
  std::size_t allocated = 0;
  Values first;
  for (int cycle = 0; cycle < (is_slow() ? 5 : 1000); ++cycle) {
    a.set_values(narrowed(given.values).data());
    a.multiply({Op::transpose}, 2, x.data(), 0, y.data());
    if (cycle == 0) std::tie(allocated, first) = std::pair(device().allocated_bytes(), y.array.to_host());
  }
  EXPECT_EQ(device().allocated_bytes(), allocated);
  EXPECT_EQ(y.array.to_host(), first);
  const Bytes bytes = Matrix<Scalar>(std::move(a)).bytes();
  EXPECT_EQ(allocated - device().allocated_bytes(), bytes.matrix + bytes.optimized + bytes.workspace);
}

#define EXPECT_REFUSED(statement, words)                  \
  {                                                       \
    const std::string why = error_of([&] { statement; }); \
    EXPECT_NE(why.find(words), std::string::npos) << why; \
  }

TEST_F(RealBlas, BadArraysAreRefusedByName) {
  const Offset huge = Offset{1} << 32;
  const std::vector<std::pair<UserArrays, const char*>> cases{
      {{{}, {2, 3, 2}, {0, 1, 2}, {0, 3}}, "entry 1, in row 1, names column 3 of 3 columns that count from 0"},
      {{{}, {2, 3, 2}, {0, 1, 2}, {huge, -1}}, "in row 0, names column 4294967296"},
      {{{Format::csc, 1}, {2, 3, 1}, {1, 1, 1, 2}, {0}},
       "entry 1, in column 3, names row 0 of 2 rows that count from 1"},
      {{{Format::coo}, {2, 3, 2}, {0, -1}, {0, 0}}, "entry 1 names row -1"},
      {{{Format::bsr, 0, Place::host, 2}, {2, 4, 1}, {0, 1}, {2}}, "in block row 0, names block column 2 of 2"},
      {{{}, {2, 3, 1}, {1, 1, 2}, {0}}, "the first row starts at 1, not 0"},
      {{{}, {3, 3, 2}, {0, 2, 1, 2}, {0, 1}}, "row 1 ends before it starts"},
      {{{}, {2, 3, 2}, {0, huge, 2}, {0, 1}}, "row 0 ends after 4294967296 entries, but there are 2"},
      {{{}, {2, 3, 2}, {0, 1, 1}, {0, 1}}, "row 1 ends after 1 entries"},
      {{{Format::csr, 2}, {0, 0, 0}}, "count from 0 or 1, not 2"},
      {{{Format::bsr, 0, Place::host, 2}, {4, 3, 0}}, "block size 2 does not divide a matrix of 4 x 3"},
      {{{Format::bsr, 0, Place::host, 0}, {4, 3, 0}}, "block size 0"},
      {{{}, {-1, 3, 0}}, "negative"},
      {{{Format::coo}, {1, huge, 0}}, "4294967296 columns"},
      {{{}, {0, 3, 1}, {0}, {0}}, "0 x 3 has no entries"},
      {{{}, {2, 3, 0}}, "major indices are null"},
      {{{}, {1, 3, 1}, {0, 1}}, "minor indices are null"}};
  for (const auto& bad : cases) EXPECT_REFUSED(make(bad.first), bad.second);
}

TYPED_TEST(Blas, BadCallsAreRefusedAndChangeNothing) {
  const UserArrays given{{}, {3, 3, 4}, {0, 2, 2, 4}, {0, 2, 0, 2}, {4, 1, 1, 4}};
  Matrix<TypeParam> a = this->make(given);
  const Matrix<TypeParam> wide = this->make({{Format::coo}, {2, 3, 0}});
  const Full before = this->draw(3, 2);
  const typename TestFixture::Held x(before);
  const typename TestFixture::Held y(before);
  EXPECT_REFUSED(a.multiply(x.data(), x.data()), "its own input");
  EXPECT_REFUSED(a.multiply(nullptr, y.data()), "input is null");
  EXPECT_REFUSED(a.multiply({}, 1, x.data(), 0, y.data(), {2, Order::column_major, 2}), "is 2, but must be at least 3");
  EXPECT_REFUSED(a.multiply({.diagonal = Diagonal::unit}, 1, x.data(), 0, y.data()), "unit diagonal");
  EXPECT_REFUSED(wide.multiply(lower, 1, x.data(), 0, y.data()), "is square, but this one is 2 x 3");
  EXPECT_REFUSED(a.solve({}, 1, x.data(), y.data()), "triangular form");
  EXPECT_REFUSED(a.solve(lower, 1, x.data(), y.data()), "diagonal of row 1");
  EXPECT_REFUSED(a.add_to_diagonal(1), "row 1 stores no diagonal");
  EXPECT_REFUSED(a.set_value(1, 1, 1), "row 1 and column 1");
  EXPECT_REFUSED(a.set_value(3, 0, 1), "row 3 and column 0");
  EXPECT_REFUSED(a.expect(Operation::vector_product, {}, -1), "-1 calls");
  EXPECT_REFUSED(a + wide, "add 3 x 3 and 2 x 3");
  EXPECT_REFUSED(a * wide, "multiply 3 x 3 by 2 x 3");
  EXPECT_TRUE(agree(y.full(), before));
  EXPECT_TRUE(agree(this->exported(a, {Format::bsr, 0, Place::host, 3}).full(), given.full()));

  a = this->make(given, Fill::diagonal);
  EXPECT_REFUSED(a.solve({Op::adjoint, Structure::triangular}, 1, x.data(), y.data()), "diagonal of row 1");
  a.set_value(1, 1, 2);
  this->check_solve(a, this->exported(a).full(), {Op::adjoint, Structure::triangular}, 2, Order::row_major);
}

}  // namespace
}  // namespace sheaf::test
