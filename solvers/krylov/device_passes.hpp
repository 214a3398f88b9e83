// The kernels of the whole-device space: a pass over rows that leaves partial sums, and a pass that totals them and
// finishes the step. Both are shaped for backend::sum_spans().
#pragma once

#include "kernels/dense/member/workers.hpp"
#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

/// Consecutive rows of one member.
struct Segment {
  Index member;
  Index begin;
  Index end;
  /// What to add to a row for its number within the member.
  std::uint32_t numbering;
};

/// For a method with a basis.
struct DeviceTables {
  Scalar* scalars;
  const Offset* places;
  SHEAF_INLINE Scalar* of(Offset member) const { return places != nullptr ? scalars + places[member] : nullptr; }
};

template <class Method>
struct DeviceVectors {
  std::array<Scalar*, Method::vectors> vectors;
  const Scalar* weights;
  const Scalar* scales;
  Scalar* basis;
  Offset stride;
  DeviceTables tables;
};

/// How a Real spans consecutive rows.
template <class Real>
struct Rows {
  SHEAF_INLINE static Scalar load(const Scalar* from) { return *from; }
  SHEAF_INLINE static void store(Scalar* to, Scalar value) { *to = value; }
  SHEAF_INLINE static std::uint32_t numbers(std::uint32_t first) { return first; }
};

#ifndef SHEAF_FOR_GPU
template <>
struct Rows<Pack> {
  SHEAF_INLINE static Pack load(const Scalar* from) { return load_pack(from); }
  SHEAF_INLINE static void store(Scalar* to, const Pack& value) { store_pack(to, value); }
  SHEAF_INLINE static auto numbers(std::uint32_t first) {
    return first + std::experimental::rebind_simd_t<std::uint32_t, Pack>([](auto lane) { return std::uint32_t(lane); });
  }
};
#endif

/// One row; or on a CPU, a pack of consecutive ones. It remembers what it has written, which the compiler could not do
/// since vectors might overlap.
template <class Method, class RealType>
struct DeviceRow {
  using Real = RealType;
  const DeviceVectors<Method>& all;
  Offset row;
  std::uint32_t numbering;
  const Scalar* own_table;
  std::array<Real, Method::vectors> written{};
  unsigned is_written = 0;

  SHEAF_INLINE Real operator[](int which) const {
    return (is_written >> which & 1) != 0 ? written[which] : read(all.vectors[which]);
  }
  SHEAF_INLINE Real weight() const { return all.weights != nullptr ? read(all.weights) : Real(1); }
  SHEAF_INLINE Real scale() const { return all.scales != nullptr ? read(all.scales) : Real(1); }
  SHEAF_INLINE Scalar table(int k) const { return own_table[k]; }
  SHEAF_INLINE Real basis(int k) const { return read(all.basis + k * all.stride); }
  SHEAF_INLINE void set_basis(int k, const Real& value) const { write(all.basis + k * all.stride, value); }
  SHEAF_INLINE static void hold(int /*first*/, int /*i*/) {}
  SHEAF_INLINE Real held(int first, int i) const { return basis(first + i); }
  SHEAF_INLINE void set(int which, const Real& value) {
    written[which] = value;
    is_written |= 1U << which;
  }
  /// Stores come last, so that all of a row's loads can be in flight together.
  SHEAF_INLINE void store() const {
    SHEAF_UNROLL_BY(32)
    for (int which = 0; which < Method::vectors; ++which) {
      if ((is_written >> which & 1) != 0) write(all.vectors[which], written[which]);
    }
  }

  SHEAF_INLINE auto seed() const { return seed_of(Rows<Real>::numbers(std::uint32_t(row) + numbering)); }
  SHEAF_INLINE Real read(const Scalar* vector) const { return Rows<Real>::load(vector + row); }
  SHEAF_INLINE void write(Scalar* vector, const Real& value) const { Rows<Real>::store(vector + row, value); }
};

enum class Part { whole, before_preconditioner, after_preconditioner };

template <class Method, class S, Part Which>
struct RowPass {
  using State = typename Method::template State<Scalar>;
  static constexpr int sums = Which == Part::before_preconditioner ? 0 : S::sums;

  DeviceVectors<Method> all;
  const Segment* segments;
  /// Passes take turns in direction, so that each begins where the last one left the cache.
  Index last_if_backwards;
  const State* states;
  Scalar* partials;
  S step;

  struct Cursor {
    Offset begin;
    Offset end;
    DeviceVectors<Method> all;
    State state;
    S step;
    std::uint32_t numbering;
    const Scalar* table;

    SHEAF_INLINE std::array<Scalar, sums> operator()(Offset i) const { return at<Scalar>(i); }

    template <class Real>
    SHEAF_INLINE std::array<Real, sums> at(Offset i) const {
      DeviceRow<Method, Real> row{all, i, numbering, table};
      std::array<Real, sums> terms{};
      if constexpr (is_product<S>) {
        terms = measure_product<S>(row);
      } else if constexpr (Which == Part::whole) {
        terms = visit(step, row, state);
      } else if constexpr (Which == Part::before_preconditioner) {
        step.update(row, state);
      } else {
        terms = step.measure(row);
      }
      row.store();
      return terms;
    }
  };

  SHEAF_INLINE Offset segment_of(Offset span) const { return last_if_backwards > 0 ? last_if_backwards - span : span; }

  SHEAF_INLINE Cursor open(Offset span) const {
    const Segment segment = segments[segment_of(span)];
    const State& state = states[segment.member];
    return {segment.begin,
            state.phase == S::phase ? segment.end : segment.begin,
            all,
            state,
            step,
            segment.numbering,
            all.tables.of(segment.member)};
  }

  SHEAF_INLINE void close([[maybe_unused]] Offset span, const std::array<Scalar, sums>& totals) const {
    if constexpr (sums > 0) {
      for (int k = 0; k < sums; ++k) partials[segment_of(span) * sums + k] = totals[k];
    }
  }
};

template <class Method, class S>
struct FinishPass {
  using State = typename Method::template State<Scalar>;

  State* states;
  /// Member m has the partial sums from starts[m] to starts[m + 1]; or, if `product_parts` is not 0, the one member
  /// has that many pairs.
  const Index* starts;
  Index product_parts;
  const Scalar* partials;
  /// The first `deferred` members leave their totals here, for the ranks to add up.
  Index deferred;
  Scalar* shared_totals;
  DeviceTables tables;
  S step;

  struct Cursor {
    Offset begin;
    Offset end;
    const Scalar* partials;
    int stride;
    SHEAF_INLINE std::array<Scalar, S::sums> operator()([[maybe_unused]] Offset i) const {
      std::array<Scalar, S::sums> terms{};
      if constexpr (S::sums > 0) {
        for (int k = 0; k < S::sums; ++k) terms[k] = partials[i * stride + k];
      }
      return terms;
    }
  };

  SHEAF_INLINE Cursor open(Offset member) const {
    if (product_parts > 0) return {0, product_parts, partials, 2};
    return {starts[member], starts[member + 1], partials, S::sums};
  }

  SHEAF_INLINE void close(Offset member, const std::array<Scalar, S::sums>& totals) const {
    if (member >= deferred) return finish(member, totals);
    if constexpr (S::sums > 0) {
      for (int k = 0; k < S::sums; ++k) shared_totals[member * S::sums + k] = totals[k];
    }
  }

  /// Finishes a deferred member.
  SHEAF_INLINE void operator()(Offset member) const {
    std::array<Scalar, S::sums> totals{};
    if constexpr (S::sums > 0) {
      for (int k = 0; k < S::sums; ++k) totals[k] = shared_totals[member * S::sums + k];
    }
    finish(member, totals);
  }

#ifdef SHEAF_FOR_GPU
  SHEAF_INLINE
#else
  [[gnu::noinline]]
#endif
  void finish(Offset member, const std::array<Scalar, S::sums>& totals) const {
    State state = states[member];
    if (state.phase != S::phase) return;
    const Table<Scalar> table{tables.of(member)};
    if constexpr (S::alone) {
      step.work(dense::Serial{}, state, table);
    } else {
      step.finish(state, totals, table);
      states[member] = state;
    }
  }
};

}  // namespace sheaf::krylov
