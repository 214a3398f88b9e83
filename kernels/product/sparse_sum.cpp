// Compiled for each back end. The plan is made from where each entry of B falls among those of A.
#include "kernels/product/sparse_sum.hpp"

#include <bit>

#include "kernels/backend/bits.hpp"
#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/product/factors.hpp"
#include "kernels/sparse/entry_loop.hpp"

namespace sheaf {
namespace {

using Group = SparseSum::Group;
constexpr bool is_gpu = std::is_same_v<Backend, Gpu>;
constexpr Index run_length = is_gpu ? 1 : 256;
constexpr std::uint32_t all_entries = ~0U;

/// For each entry of B, the entries of A before it, and whether A lacks it.
void search(Device& device, const DeviceCsrView a, const DeviceCsrView b, Index* places, Index* is_new) {
  backend::for_each_task(
      device, "sheaf::sum::search", divide_up(b.entries, run_length), SHEAF_LAMBDA(Offset run) {
        walk_run<run_length>(b, run, [&](Index row, Index begin, Index end) {
          const Index stop = a.row_starts[row + 1];
          Index place = a.first_from(row, b.column_indices[begin]);
          for (Index k = begin; k < end; ++k) {
            const Index column = b.column_indices[k];
            while (place < stop && a.column_indices[place] < column) ++place;
            places[k] = place;
            is_new[k] = place == stop || a.column_indices[place] != column;
          }
        });
      });
}

/// Calls terms.set() for each entry of the sum, with whether each matrix has it, and where.
/// If `keeps_a`, entries that only A has are already in place.
template <class Terms>
void merge(Device& device, const char* label, const SparseSum::Plan& plan, const Terms terms, bool keeps_a) {
  const Group* const groups = plan.groups.data();
#ifdef SHEAF_FOR_GPU
  backend::for_each(
      device, label, plan.entries, SHEAF_LAMBDA(Offset k) {
        const Group group = groups[k / Group::size];
        const std::uint32_t bit = 1U << k % Group::size;
        if (keeps_a && (group.in_b & bit) == 0) return;
        terms.set(k, (group.in_a & bit) != 0, group.first_of_a + bit_count(group.in_a & (bit - 1)),
                  (group.in_b & bit) != 0, group.first_of_b + bit_count(group.in_b & (bit - 1)));
      });
#else
  backend::for_each_task(device, label, std::ssize(plan.groups), [=](Offset number) {
    const Group group = groups[number];
    if (keeps_a && group.in_b == 0) return;
    const Offset first = number * Group::size;
    const auto set_all = [&]<bool HasB>(std::bool_constant<HasB>) {
#pragma omp simd
      for (Offset i = 0; i < Group::size; ++i)
        terms.set(first + i, true, group.first_of_a + i, HasB, group.first_of_b + i);
    };
    if (group.in_a == all_entries && group.in_b == 0) return set_all(std::false_type{});
    if (group.in_a == all_entries && group.in_b == all_entries) return set_all(std::true_type{});
    Offset of_a = group.first_of_a;
    Offset of_b = group.first_of_b;
    for (int i = 0, count = std::bit_width(group.in_a | group.in_b); i < count; ++i) {
      const bool has_a = (group.in_a >> i & 1) != 0;
      const bool has_b = (group.in_b >> i & 1) != 0;
      terms.set(first + i, has_a, of_a, has_b, of_b);
      of_a += has_a;
      of_b += has_b;
    }
  });
#endif
}

struct Columns {
  const Index* a;
  const Index* b;
  Index* into;
  SHEAF_INLINE void set(Offset k, bool has_a, Offset of_a, bool /*has_b*/, Offset of_b) const {
    into[k] = *(has_a ? a + of_a : b + of_b);
  }
};

struct Values {
  Scalar alpha;
  const Scalar* a;
  Scalar beta;
  const Scalar* b;
  Scalar* into;
  SHEAF_INLINE void set(Offset k, bool has_a, Offset of_a, bool has_b, Offset of_b) const {
    const Scalar left = has_a ? alpha * a[of_a] : 0;
    into[k] = has_b ? left + beta * b[of_b] : left;
  }
};

}  // namespace

namespace sum {

SparseSum::Plan make_plan(Backend tag, Device& device, const DeviceCsrView a, const DeviceCsrView b) {
  const Array<Index> of_entries(device, "sheaf::sum::places", 2 * std::size_t(b.entries) + 1);
  Index* const places = of_entries.data();
  Index* const new_before = places + b.entries;
  search(device, a, b, places, new_before);
  const char* const what = "entries of a sparse sum";
  const Index entries = narrow(Offset{a.entries} + count_to_starts(tag, device, new_before, b.entries, what), what);
  SparseSum::Plan plan{entries,
                       a.entries,
                       b.entries,
                       {device, "sheaf::sum::groups", std::size_t(divide_up(entries, Group::size))},
                       {device, "sheaf::sum::starts", std::size_t(a.rows) + 1}};
  Index* const starts = plan.row_starts.data();
  Group* const groups = plan.groups.data();
  backend::for_each(
      device, "sheaf::sum::starts", Offset{a.rows} + 1,
      SHEAF_LAMBDA(Offset row) { starts[row] = row == 0 ? 0 : a.row_starts[row] + new_before[b.row_starts[row]]; });
  backend::for_each(
      device, "sheaf::sum::places", b.entries, SHEAF_LAMBDA(Offset k) { places[k] += new_before[k]; });
  // A CPU searches once for several groups.
  constexpr Offset together = is_gpu ? 1 : 16;
  const Offset count = std::ssize(plan.groups);
  backend::for_each_task(
      device, "sheaf::sum::groups", divide_up(count, together), SHEAF_LAMBDA(Offset task) {
        Index k = count_below(places, b.entries, static_cast<Index>(task * together * Group::size));
        for (Offset number = task * together; number < count && number < (task + 1) * together; ++number) {
          const auto first = static_cast<Index>(number * Group::size);
          const Index left = entries - first;
          Group group{left < Group::size ? (1U << left) - 1 : all_entries, 0, first - new_before[k], k};
          for (; k < b.entries && places[k] - first < Group::size; ++k) {
            group.in_b |= 1U << (places[k] - first);
            group.in_a ^= static_cast<std::uint32_t>(new_before[k + 1] - new_before[k]) << (places[k] - first);
          }
          groups[number] = group;
        }
      });
  return plan;
}

void merge_columns(Backend /*tag*/, Device& device, const SparseSum::Plan& plan, const Index* a, const Index* b,
                   Index* into) {
  merge(device, "sheaf::sum::columns", plan, Columns{a, b, into}, false);
}

void merge_values(Backend /*tag*/, Device& device, const SparseSum::Plan& plan, Scalar alpha, const Scalar* a,
                  Scalar beta, const Scalar* b, Scalar* into) {
  merge(device, "sheaf::sum::values", plan, Values{alpha, a, beta, b, into}, alpha == 1 && into == a);
}

}  // namespace sum

#ifndef SHEAF_FOR_GPU
namespace sum {
SparseSum::Plan make_plan(Gpu, Device& device, DeviceCsrView a, DeviceCsrView b);
void merge_columns(Gpu, Device& device, const SparseSum::Plan& plan, const Index* a, const Index* b, Index* into);
void merge_values(Gpu, Device& device, const SparseSum::Plan& plan, Scalar alpha, const Scalar* a, Scalar beta,
                  const Scalar* b, Scalar* into);
}  // namespace sum

Index SparseSum::count(const DeviceCsrView& a, const DeviceCsrView& b) {
  if (a.rows != b.rows || a.columns != b.columns) {
    reject("a matrix of " + product::shape_of(b.rows, b.columns) + " cannot be added to one of " +
           product::shape_of(a.rows, a.columns));
  }
  for (const DeviceCsrView& term : {a, b}) {
    product::check_arrays(term, "a term of a sum");
    product::check_not_result(term, result_, "a term of a sum");
  }
  result_ = {};
  plan_ = {};
  plan_ = on_backend(*device_, [&](auto tag) { return sum::make_plan(tag, *device_, a, b); });
  return plan_.entries;
}

void SparseSum::check(const DeviceCsrView& a, const DeviceCsrView& b) const {
  if (plan_.entries < 0) reject("a sum must start with count()");
  if (a.entries != plan_.entries_of_a || b.entries != plan_.entries_of_b)
    reject("a term of a sum has another pattern than count() saw");
}

const DeviceCsrView& SparseSum::structure(const DeviceCsrView& a, const DeviceCsrView& b) {
  check(a, b);
  if (result().row_starts != nullptr) return result();
  if (plan_.row_starts.size() == 0) reject("a sum's pattern was released, so it needs count() again");
  Array<Index> columns(*device_, "sheaf::sum::columns", plan_.entries);
  on_backend(*device_, [&](auto tag) {
    sum::merge_columns(tag, *device_, plan_, a.column_indices, b.column_indices, columns.data());
  });
  result_ = {a.columns, std::move(plan_.row_starts), std::move(columns)};
  return result();
}

void SparseSum::values(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b, Scalar* into) {
  check(a, b);
  for (const DeviceCsrView& term : {a, b}) {
    if (term.entries == 0) continue;
    if (term.values == nullptr) reject("a term of a sum has no values");
    if (into == nullptr) reject("a sum was given no array for its values");
    if (into == term.values && term.entries != plan_.entries)
      reject("a sum cannot overwrite a term with fewer entries");
  }
  on_backend(*device_,
             [&](auto tag) { sum::merge_values(tag, *device_, plan_, alpha, a.values, beta, b.values, into); });
}

const DeviceCsrView& SparseSum::values(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b) {
  if (result().row_starts == nullptr) reject("a sum's values() must follow structure()");
  values(alpha, a, beta, b, result_.allocate_values(*device_));
  return result();
}

const DeviceCsrView& SparseSum::add(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b) {
  count(a, b);
  structure(a, b);
  const auto is_pattern = [](const DeviceCsrView& term) { return term.entries > 0 && term.values == nullptr; };
  return is_pattern(a) || is_pattern(b) ? result() : values(alpha, a, beta, b);
}

DeviceCsr add(Device& device, Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b) {
  SparseSum sum(device);
  sum.add(alpha, a, beta, b);
  return sum.release();
}
#endif

}  // namespace sheaf
