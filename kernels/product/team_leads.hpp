// For rows that are long in both the left factor and the result: lists of the left entries that reach each stretch.
// Without them, such a row would cost the product of its two lengths.
#pragma once

#include <functional>

#include "kernels/product/team_work.hpp"

namespace sheaf::product {

struct LongRow {
  Index row;
  Index left_entries;
  Index stretches;
};

class LeadLists {
 public:
  /// With less memory than this, lists are not worth making.
  static constexpr std::size_t least_bytes = 128 << 10;

  /// Some consecutive entries of a row of the left factor.
  struct Chunk {
    static constexpr Index size = 256;
    LongRow of;
    Index first;
    /// Within its section: the number of the row's first stretch, and the place of the chunk's first lead.
    Index first_stretch = 0;
    Index first_lead = 0;
  };

  LeadLists() = default;
  /// The rows are taken in sections, whose lists are made in half of `bytes`, and kept while the other half lasts.
  LeadLists(const Workspace& workspace, std::size_t bytes, const Operands& operands, Index stretch,
            std::vector<LongRow> rows);

  /// In the order in which they must run. Makes again those that were not kept.
  void for_each_bin(const Workspace& workspace, const Operands& operands,
                    const std::function<void(const Bin&)>& body) const;
  std::size_t bytes() const;

 private:
  struct Section {
    std::vector<Chunk> chunks;
    Index stretches = 0;
    Index leads = 0;
    /// Empty if it is not kept.
    Bin bin;
  };

  Bin make_bin(const Workspace& workspace, const Operands& operands, const Section& section) const;

  Index stretch_ = 0;
  std::vector<Section> sections_;
};

}  // namespace sheaf::product
