// How a batch matrix lays out its values: groups of members of one shape, each member's values and rows after the
// last's.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf {

struct BatchGroup {
  enum class Form {
    /// Column-major.
    dense,
    /// As BLAS's gbmv: entry (i, j) is value upper + i - j + j (lower + upper + 1). The corners are never read.
    band,
    /// In the order of `columns`, none repeated within a row.
    csr,
  };

  Form form = Form::dense;
  Index count = 0;
  /// Of each member.
  Index rows = 0;
  Index lower = 0;
  Index upper = 0;
  std::vector<Index> row_starts = {};
  std::vector<Index> columns = {};

  auto operator<=>(const BatchGroup&) const = default;

  Offset values_per_member() const {
    return form == Form::csr ? std::ssize(columns)
                             : Offset{rows} * (form == Form::dense ? rows : Offset{lower} + upper + 1);
  }

  /// Calls entry(row, column, place among a member's values) for each entry, row by row.
  template <class Entry>
  void for_each_entry(const Entry& entry) const {
    for (Index i = 0; i < rows; ++i) {
      if (form == Form::csr) {
        for (Index k = row_starts[i]; k < row_starts[i + 1]; ++k) entry(i, columns[k], Offset{k});
      } else if (form == Form::dense) {
        for (Index j = 0; j < rows; ++j) entry(i, j, i + Offset{j} * rows);
      } else {
        const Offset end = std::min<Offset>(rows, Offset{i} + upper + 1);
        for (Index j = std::max(0, i - lower); j < end; ++j) entry(i, j, upper + i + j * (Offset{lower} + upper));
      }
    }
  }
};

/// One rank's members.
struct BatchValues {
  /// A solver analyses them again only when this is another object.
  std::shared_ptr<const std::vector<BatchGroup>> groups;
  /// In device memory.
  const Scalar* values = nullptr;
};

}  // namespace sheaf
