// Products of any type on the GPU's matrix unit, which works in double precision.
#pragma once

#include "kernels/backend/team.hpp"
#include "kernels/dense/member/product.hpp"

namespace sheaf::dense {

inline constexpr bool has_matrix_unit = gpu::lanes == gpu::MatrixTile::lanes;

/// A MatrixTile of any type.
template <class T>
struct SumTile {
  gpu::MatrixTile real;
  gpu::MatrixTile imaginary;

  SHEAF_TEAM_INLINE void add_product(const gpu::Team& team, const T (&left)[2], const T& right) {
    if constexpr (is_complex<T>) {
      real.add_product(team, {left[0].re, left[1].re}, right.re);
      imaginary.add_product(team, {left[0].re, left[1].re}, right.im);
      real.add_product(team, {left[0].im, left[1].im}, -right.im);
      imaginary.add_product(team, {left[0].im, left[1].im}, right.re);
    } else {
      real.add_product(team, {left[0], left[1]}, right);
    }
  }

  SHEAF_TEAM_INLINE void set(int k, const T& value) {
    real.entries[k] = real_part(value);
    if constexpr (is_complex<T>) imaginary.entries[k] = value.im;
  }

  SHEAF_TEAM_INLINE T operator[](int k) const {
    if constexpr (is_complex<T>) {
      return T(real.entries[k], imaginary.entries[k]);
    } else {
      return T(real.entries[k]);
    }
  }
};

/// c = alpha a b + beta c by lane group number `group` of `groups`, a square tile at a time.
template <class Team, class T>
SHEAF_TEAM_INLINE void multiply_tiles(const Team& team, int group, int groups, const Blend<T>& blend, const Input<T>& a,
                                      const Input<T>& b, const MatrixView<T>& c) {
  using gpu::MatrixTile;
  constexpr int side = MatrixTile::rows;
  constexpr int half = MatrixTile::columns;
  constexpr int ahead = 4;
  const int own = MatrixTile::row(team.rank() % gpu::lanes);
  const int step = MatrixTile::step(team.rank() % gpu::lanes);
  const int down = divide_up(c.rows, side);
  for (int tile = group; tile < down * divide_up(c.columns, side); tile += groups) {
    const int top = tile % down * side;
    const int left = tile / down * side;
    SumTile<T> sums[2] = {};
    const auto each_entry = [&](const auto& body) {
      SHEAF_UNROLL
      for (int k = 0; k < 8; ++k) {
        const int i = top + own + k % 4 / 2 * half;
        const int j = left + k / 4 * half + 2 * step + k % 2;
        if (i < c.rows && j < c.columns && blend.covers(i, j)) body(c(i, j), sums[k / 4], k % 4);
      }
    };
    if (blend.only_subtracts()) each_entry([](const T& entry, SumTile<T>& sum, int k) { sum.set(k, entry); });
    for (int first = 0; first < a.columns; first += ahead * MatrixTile::depth) {
      T lefts[ahead][2];
      T rights[ahead][2];
      SHEAF_UNROLL
      for (int k = 0; k < 2 * ahead; ++k) {
        const int depth = first + k / 2 * MatrixTile::depth + step;
        const int across = own + k % 2 * half;
        lefts[k / 2][k % 2] = depth < a.columns ? a.get(lesser(top + across, c.rows - 1), depth) : T(0);
        rights[k / 2][k % 2] = depth < a.columns ? b.get(depth, lesser(left + across, c.columns - 1)) : T(0);
      }
      SHEAF_UNROLL
      for (int k = 0; k < 2 * ahead; ++k) sums[k % 2].add_product(team, lefts[k / 2], scaled(rights[k / 2][k % 2], -1));
    }
    each_entry([&](T& entry, const SumTile<T>& sum, int k) {
      entry = blend.only_subtracts() ? sum[k] : (blend.reads_c() ? blend.beta * entry : T(0)) - blend.alpha * sum[k];
    });
  }
}

}  // namespace sheaf::dense
