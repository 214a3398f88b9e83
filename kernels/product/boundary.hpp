// The kernels for what a product of matrices that are split over ranks has beyond the product of their owned parts.
//
// A term of the product is a path through the factors. It is `inside` until it first takes an entry of a remote part,
// and `outside` from then on, even if it comes back to this rank. The boundary's factors have a row and a column for an
// index in either state, and only paths that end outside, so their product is exactly what the owned parts' lacks.
#pragma once

#include "kernels/backend/dispatch.hpp"
#include "kernels/sparse/device_csr.hpp"
#include "kernels/sparse/subset.hpp"

namespace sheaf::product {

/// A global row or column. It is exact below 2^53, and travels as values do.
using Name = Scalar;

/// This rank's rows, or columns.
struct Share {
  Offset first = 0;
  Index count = 0;
};

/// The rows or columns of a boundary's factor: own indices inside, and then outside the lower ghosts, own indices and
/// the upper ghosts.
struct Frontier {
  Array<Name> names;
  Index inside = 0;
  Index lower = 0;
  Index own = 0;
  std::vector<Offset> ghosts = {};

  Index size() const { return static_cast<Index>(names.size()); }
};

/// Rows from other ranks. They have no column indices; while a plan is made, their values are their columns' names.
using Arrivals = DeviceCsrView;

/// All that a rank has of a matrix. Its entries are numbered through the three parts.
struct Parts {
  DeviceCsrView owned;
  DeviceCsrView remote = {};
  Arrivals arrivals = {};
};

/// What to take from a matrix for one of the boundary's factors.
struct Choice {
  Share rows;
  Share columns;
  std::span<const Offset> ghosts;
  /// The arrivals are the rows of its ghosts.
  const Frontier& frontier;
  /// The columns in which a path may stay inside.
  const Subset& onward;
  /// For a transposed factor, whose paths run backwards: rows inside have all their owned entries and no others, and
  /// rows outside only their remote ones.
  bool is_transposed = false;
};

struct Excerpt {
  DeviceCsr matrix;
  /// For each entry, its number in the Parts.
  Array<Index> sources;
  Frontier columns;
};

/// Rows to be added up by their place in a rank's rows. Their entries are numbered through `made` and `arrivals`.
struct Contributions {
  Share rows;
  Share columns;
  /// The first rows, which are inside `made_rows` and have `kept` entries, are this rank's.
  DeviceCsrView made;
  Index kept;
  const Frontier& made_rows;
  const Frontier& made_columns;
  Arrivals arrivals;
  std::span<const Index> rows_of_arrivals;
};

/// Which contributions make each entry of a row block: of the owned part, and then of the remote one.
struct Summation {
  Index owned_entries = 0;
  Array<Index> starts;
  Array<Index> sources;

  std::size_t bytes() const { return starts.bytes() + sources.bytes(); }
};

struct Assembly {
  DeviceCsr owned;
  DeviceCsr remote;
  /// Only those that have entries.
  std::vector<Offset> ghosts;
  Summation summation;
};

/// The first four allocate and wait, and the others only queue.
template <class Tag>
struct Boundary {
  /// The rows that have a remote entry, or an owned one in a column of `onward`.
  static Subset exits(Device& device, const Parts& matrix, const Subset& onward);
  static Frontier frontier(Device& device, Offset first, const Subset& inside, const Subset& outside);
  static Excerpt excerpt(Device& device, const Parts& matrix, const Choice& choice);
  static Assembly assemble(Device& device, const Contributions& given);

  /// into[k] = names[columns[k]], or without names first + columns[k].
  static void name(Device& device, const Index* columns, Index count, const Name* names, Offset first, Name* into);
  /// into[k] = numbers[columns[k]].
  static void renumber(Device& device, const Index* columns, Index count, const Index* numbers, Index* into);
  static void gather(Device& device, const Parts& matrix, const Array<Index>& sources, Scalar* into);
  static void sum(Device& device, const Summation& summation, const Scalar* values, Scalar* owned, Scalar* remote);
};

/// Calls function(Boundary<Tag>{}) for the device's back end.
template <class Function>
auto with_boundary(const Device& device, Function function) {
  return on_backend(device, [&]<class Tag>(Tag) { return function(Boundary<Tag>{}); });
}

}  // namespace sheaf::product
