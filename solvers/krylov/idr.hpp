// IDR(s) with biorthogonalisation (van Gijzen and Sonneveld), preconditioned on the right, in the form that takes one
// reduction for all s projections (Collignon and van Gijzen). Each product is an iteration; a cycle has s + 1.
//
// The shadow vectors are pseudo-random and made where they are used, so they take no memory.
#pragma once

#include "kernels/backend/roots.hpp"
#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

/// An entry of shadow vector i, or those of a pack of rows: an odd number of either sign, below 2^31.
template <class Real, class Number>
SHEAF_INLINE Real shadow_entry(const Number& seed, int i) {
  const Number mixed = seed * (0xc2b2ae3dU * std::uint32_t(i * i * i + i + 1) | 1U) | 1U;
  if constexpr (std::is_integral_v<Number>) {
    return static_cast<Scalar>(static_cast<std::int32_t>(mixed));
  } else {
    return static_simd_cast<Real>(static_simd_cast<std::int32_t>(mixed));
  }
}

/// For s up to Capacity. Loops run over the whole capacity, so that every vector and scalar has a constant number.
template <int Capacity>
struct Idr : Recurrence {
  static constexpr int max_sums = Capacity + 1;
  static constexpr int t = scratch;
  static constexpr int v = common_vectors;
  static constexpr int z = v + 1;
  /// Directions, and their images under A.
  SHEAF_INLINE static constexpr int u(int i) { return z + 1 + 2 * i; }
  SHEAF_INLINE static constexpr int g(int i) { return z + 2 + 2 * i; }
  static constexpr int vectors = z + 1 + 2 * Capacity;

  int s;

  int unused_vectors() const { return vectors - u(s); }
  SHEAF_INLINE int next_stage(int stage) const { return stage < s ? stage + 1 : 0; }

  template <class Real>
  struct State : Progress<Real> {
    /// shadow(i) . g(j) for i >= j, with the diagonal inverted.
    Real triangle[Capacity * (Capacity + 1) / 2] = {};
    /// shadow(i) . r
    Real f[Capacity] = {};
    /// The multiples of the g and u that the next step takes.
    Real c[Capacity] = {};
    Real omega = 0;
    Real beta = 0;

    SHEAF_INLINE Real& m(int i, int j) { return triangle[i * (i + 1) / 2 + j]; }

    /// Sets c from `first` to `end` by that part of the triangle.
    SHEAF_INLINE void substitute(const Real* side, int first, int end) {
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i < first || i >= end) continue;
        Real sum = side[i];
        SHEAF_UNROLL
        for (int j = 0; j < i; ++j) {
          if (j >= first) sum -= m(i, j) * c[j];
        }
        c[i] = sum * m(i, i);
      }
    }

    SHEAF_INLINE void begin_cycle(const Real* projections, int count) {
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) f[i] = projections[i];
      substitute(f, 0, count);
    }
  };

  /// The terms of shadow(i) . vector, and 0 in the rest.
  template <std::size_t Count, class Row>
  SHEAF_INLINE static auto project(const Row& row, int vector, int count) {
    using Real = typename Row::Real;
    std::array<Real, Count> terms{};
    const auto scaled = row.scale() * row[vector];
    SHEAF_UNROLL
    for (int i = 0; i < Capacity; ++i) terms[i] = (i < count ? shadow_entry<Real>(row.seed(), i) : Real(0)) * scaled;
    return terms;
  }

  struct AtStage : Step {
    int k;
    int s;
    /// The directions that are kept: s, or more that stay 0 if that makes it a constant.
    int kept;
  };

  template <class Space>
  SHEAF_INLINE AtStage at(int stage) const {
    return {{}, stage, s, Space::has_registers ? Capacity : s};
  }

  struct First : AtStage {
    static constexpr int sums = Capacity;
    SHEAF_INLINE void update(auto& row, const auto& /*state*/) const {
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i < this->kept) row.set(u(i), 0);
        if (i < this->kept) row.set(g(i), 0);
      }
    }
    SHEAF_INLINE auto measure(const auto& row) const { return project<sums>(row, r, this->s); }
    SHEAF_INLINE void finish(auto& state, const auto& totals, const auto& /*table*/) const {
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        SHEAF_UNROLL
        for (int j = 0; j <= i; ++j) state.m(i, j) = i == j ? 1 : 0;
      }
      state.omega = 1;
      state.begin_cycle(totals.data(), this->kept);
    }
  };

  /// Makes v orthogonal to the shadows. At the last stage, r is so already.
  struct Mix : AtStage {
    static constexpr Route precondition{v, z};
    static constexpr bool finishes = false;
    SHEAF_INLINE void update(auto& row, const auto& state) const {
      auto mixed = row[r];
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i >= this->k && i < this->kept) mixed -= state.c[i] * row[g(i)];
      }
      row.set(v, mixed);
    }
  };

  struct Direction : AtStage {
    static constexpr bool finishes = false;
    SHEAF_INLINE void update(auto& row, const auto& state) const {
      auto direction = state.omega * row[z];
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i >= this->k && i < this->kept) direction += state.c[i] * row[u(i)];
      }
      row.set(z, direction);
    }
  };

  struct Multiply : Step {
    static constexpr Route product{z, t};
    static constexpr bool finishes = false;
  };

  /// Finds what makes t orthogonal to the first k shadows, and then the multiple of it that adds the next to r's.
  struct Project : AtStage {
    static constexpr int sums = Capacity;
    SHEAF_INLINE auto measure(const auto& row) const { return project<sums>(row, t, this->s); }
    template <class Real, class Totals>
    SHEAF_INLINE void finish(State<Real>& state, const Totals& totals, const auto& /*table*/) const {
      state.substitute(totals.data(), 0, this->k);
      SHEAF_UNROLL
      for (int k = 0; k < Capacity; ++k) {
        if (k != this->k) continue;
        SHEAF_UNROLL
        for (int i = k; i < Capacity; ++i) {
          Real entry = totals[i];
          SHEAF_UNROLL
          for (int j = 0; j < k; ++j) entry -= state.m(i, j) * state.c[j];
          state.m(i, k) = i == k ? 1 / entry : entry;
          if (i == k) state.beta = state.f[k] * state.m(k, k);
          if (i == k) state.stop(!is_finite(state.beta) || !is_finite(entry), Outcome::breakdown);
          state.f[i] -= state.beta * entry;
        }
      }
    }
  };

  struct Advance : AtStage {
    static constexpr int sums = 1;
    SHEAF_INLINE void update(auto& row, const auto& state) const {
      auto direction = row[z];
      auto image = row[t];
      SHEAF_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i < this->k) direction -= state.c[i] * row[u(i)];
        if (i < this->k) image -= state.c[i] * row[g(i)];
        if (i == this->k) row.set(u(i), direction);
        if (i == this->k) row.set(g(i), image);
      }
      row.set(r, row[r] - state.beta * image);
      row.set(x, row[x] + state.beta * state.unscale() * direction);
    }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
    SHEAF_INLINE void finish(auto& state, const auto& totals, const auto& /*table*/) const {
      state.substitute(state.f, this->k + 1, this->kept);
      state.iterations += 1;
      state.estimate_midway(totals[0]);
      state.end_iteration();
    }
  };

  /// Minimises the residual along t, but steps further if they are nearly orthogonal, as a small omega would spoil the
  /// later cycles (Sleijpen and van der Vorst).
  struct Omega : Step {
    static constexpr int sums = 3;
    SHEAF_INLINE static auto measure(const auto& row) {
      return std::array{weigh(row, row[t]) * row[r], weigh(row, row[t]) * row[t], weigh(row, row[r]) * row[r]};
    }
    template <class Real, class Totals>
    SHEAF_INLINE static void finish(State<Real>& state, const Totals& totals, const auto& /*table*/) {
      constexpr Scalar least_cosine = 0.7;
      const Real inverse_norm = inverse_root(totals[1]);
      const Real least = least_cosine * totals[2] * inverse_root(totals[2]);
      Real along = totals[0] * inverse_norm;
      assign_where(along >= 0 && along < least, along, least);
      assign_where(along < 0 && along > -least, along, -least);
      state.omega = along * inverse_norm;
      state.stop(!is_finite(state.omega) || state.omega == 0, Outcome::breakdown);
    }
  };

  struct Reduce : AtStage {
    static constexpr int sums = Capacity + 1;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      row.set(r, row[r] - state.omega * row[t]);
      row.set(x, row[x] + state.omega * state.unscale() * row[z]);
    }
    SHEAF_INLINE auto measure(const auto& row) const {
      auto terms = project<sums>(row, r, this->s);
      terms[Capacity] = row[r] * row[r];
      return terms;
    }
    SHEAF_INLINE void finish(auto& state, const auto& totals, const auto& /*table*/) const {
      state.begin_cycle(totals.data(), this->kept);
      state.iterations += 1;
      state.estimate(totals[Capacity]);
      state.end_iteration();
    }
  };

  template <class Space>
  SHEAF_INLINE void start(Space& space) const {
    run_steps(space, First{at<Space>(0)});
  }

  /// Runs steps of these types at a stage below s, which it makes a constant where that pays.
  template <class... Each, class Space>
  SHEAF_INLINE void run_at(Space& space, int stage) const {
    if constexpr (Space::has_registers) {
      SHEAF_UNROLL
      for (int k = 0; k < Capacity; ++k) {
        if (k == stage) run_steps(space, Each{at<Space>(k)}...);
      }
    } else {
      run_steps(space, Each{at<Space>(stage)}...);
    }
  }

  template <class Space>
  SHEAF_INLINE void iterate(Space& space, int stage) const {
    stage < s ? run_at<Mix, Direction>(space, stage) : run_steps(space, Mix{at<Space>(Capacity)});
    run_steps(space, Multiply{});
    stage < s ? run_at<Project, Advance>(space, stage) : run_steps(space, Omega{}, Reduce{at<Space>(0)});
  }
};

}  // namespace sheaf::krylov
