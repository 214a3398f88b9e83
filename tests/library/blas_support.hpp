// A naive dense reference for the sparse BLAS, and random arrays in each of its formats.
#pragma once

#include "kernels/blas/matrix.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

using Complex = std::complex<Scalar>;

struct Full {
  Index rows = 0;
  Index columns = 0;
  std::vector<Complex> numbers = std::vector<Complex>(std::size_t(rows) * columns);

  Complex& operator()(Offset i, Offset j) { return numbers[i * columns + j]; }
  Complex operator()(Offset i, Offset j) const { return numbers[i * columns + j]; }
};

template <class Entry>
Full tabulate(Index rows, Index columns, const Entry& entry) {
  Full result{rows, columns};
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) result(i, j) = entry(i, j);
  }
  return result;
}

inline Full seen_as(const blas::Form& form, const Full& a) {
  using enum blas::Structure;
  const auto entry = [&](Index i, Index j) -> Complex {
    if (form.structure == general) return a(i, j);
    if (i == j && form.diagonal == blas::Diagonal::unit) return 1;
    if (i == j) return form.structure == hermitian ? a(i, i).real() : a(i, i);
    if ((i > j) == (form.side == blas::Triangle::lower)) return a(i, j);
    return form.structure == triangular ? 0 : form.structure == hermitian ? std::conj(a(j, i)) : a(j, i);
  };
  const bool turns = form.op == blas::Op::transpose || form.op == blas::Op::adjoint;
  return tabulate(turns ? a.columns : a.rows, turns ? a.rows : a.columns, [&](Index i, Index j) {
    const Complex value = turns ? entry(j, i) : entry(i, j);
    return form.op == blas::Op::adjoint || form.op == blas::Op::conjugate ? std::conj(value) : value;
  });
}

inline Full operator*(const Full& a, const Full& b) {
  return tabulate(a.rows, b.columns, [&](Index i, Index j) {
    Complex sum = 0;
    for (Index k = 0; k < a.columns; ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

inline Full combined(Complex alpha, const Full& a, Complex beta, const Full& b) {
  return tabulate(a.rows, a.columns, [&](Index i, Index j) { return alpha * a(i, j) + beta * b(i, j); });
}

inline testing::AssertionResult agree(const Full& actual, const Full& expected) {
  if (actual.rows != expected.rows || actual.columns != expected.columns) return testing::AssertionFailure() << "shape";
  for (std::size_t k = 0; k < actual.numbers.size(); ++k) {
    if (std::abs(actual.numbers[k] - expected.numbers[k]) <= 1e-11 * (1 + std::abs(expected.numbers[k]))) continue;
    return testing::AssertionFailure() << "number " << k << " is " << actual.numbers[k] << ", not "
                                       << expected.numbers[k];
  }
  return testing::AssertionSuccess();
}

/// Every form that suits a square matrix, or only the general ones.
inline std::vector<blas::Form> all_forms(bool is_square = true) {
  std::vector<blas::Form> forms;
  for (int op = 0; op < 4; ++op) {
    forms.push_back({blas::Op(op)});
    for (int k = 0; is_square && k < 12; ++k) {
      forms.push_back({blas::Op(op), blas::Structure(1 + k / 4), blas::Triangle(k % 2), blas::Diagonal(k / 2 % 2)});
    }
  }
  return forms;
}

inline std::string name_of(const blas::Form& form) {
  return testing::PrintToString(std::array{int(form.op), int(form.structure), int(form.side), int(form.diagonal)});
}

/// A matrix as a user holds it.
struct UserArrays {
  blas::Layout layout;
  blas::Sizes sizes;
  std::vector<std::int64_t> major = {};
  std::vector<std::int64_t> minor = {};
  std::vector<Complex> values = {};

  int block() const { return layout.format == blas::Format::bsr ? layout.block_size : 1; }
  Offset lines() const { return layout.format == blas::Format::csc ? sizes.columns : sizes.rows / block(); }

  /// Each entry's line and its place in the line, from 0.
  std::vector<std::pair<Offset, Offset>> places() const {
    std::vector<std::pair<Offset, Offset>> result;
    for (Offset k = 0, line = 0; k < sizes.entries; ++k) {
      while (layout.format != blas::Format::coo && major.at(line + 1) - layout.base <= k) ++line;
      result.emplace_back(layout.format == blas::Format::coo ? major[k] - layout.base : line, minor[k] - layout.base);
    }
    return result;
  }
  bool is_sorted() const {
    const auto all = places();
    return std::ranges::adjacent_find(all, std::greater_equal()) == all.end();
  }
  Full full() const {
    Full result{Index(sizes.rows), Index(sizes.columns)};
    const int size = block();
    const bool by_row = layout.block_order == blas::Order::row_major;
    for (auto value = values.begin(); auto [i, j] : places()) {
      if (layout.format == blas::Format::csc) std::swap(i, j);
      for (int k = 0; k < size * size; ++k) {
        result(i * size + (by_row ? k / size : k % size), j * size + (by_row ? k % size : k / size)) += *value++;
      }
    }
    return result;
  }
};

/// Shuffled, with repeats, and with the first, middle and last line empty. It has no values yet.
inline UserArrays random_pattern(const blas::Layout& layout, Index rows, Index columns, std::mt19937& random,
                                 unsigned longest = 9) {
  UserArrays arrays{layout, {rows, columns, 0}};
  const Offset lines = arrays.lines();
  const Offset width = layout.format == blas::Format::csc ? rows : columns / arrays.block();
  const bool is_coo = layout.format == blas::Format::coo;
  if (!is_coo) arrays.major.push_back(layout.base);
  for (Offset line = 0; line < lines; ++line) {
    const bool is_empty = width == 0 || line == 0 || line == lines / 2 || line == lines - 1;
    for (auto left = is_empty ? 0 : random() % (longest + 1); left > 0; --left) {
      arrays.minor.push_back(Offset(random() % width) + layout.base);
      if (is_coo) arrays.major.push_back(line + layout.base);
    }
    if (!is_coo) arrays.major.push_back(std::ssize(arrays.minor) + layout.base);
  }
  if (is_coo) std::ranges::shuffle(arrays.major, random);
  arrays.sizes.entries = std::ssize(arrays.minor);
  return arrays;
}

}  // namespace sheaf::test
