// Sorts the rows of a product by their work, so that each kind gets crews and scratch that suit it.
#pragma once

#include "kernels/product/team_leads.hpp"
#include "kernels/product/team_survey.hpp"

namespace sheaf::product {

class RowBins {
 public:
  RowBins() = default;
  /// `inner_starts` is as in the survey.
  RowBins(const Workspace& workspace, const Survey& survey, const Operands& operands,
          const Index* inner_starts = nullptr);

  void for_each(const Workspace& workspace, const Operands& operands,
                const std::function<void(const Bin&)>& body) const;
  std::size_t bytes() const;

 private:
  LeadLists lists_;
  /// From the heaviest.
  std::vector<Bin> bins_;
  Array<Index> rows_;
};

}  // namespace sheaf::product
