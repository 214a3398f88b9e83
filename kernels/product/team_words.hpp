// A pattern with its columns packed into words of bits, as in Deveci, Trott and Rajamanickam (2018).
#pragma once

#include "kernels/product/team_workspace.hpp"
#include "kernels/product/word.hpp"

namespace sheaf::product {

struct WordsView {
  Index rows;
  Index columns;
  Index count;
  const Index* row_starts;
  const Word* words;
};

class WordRows {
 public:
  WordRows() = default;
  WordRows(const Workspace& workspace, const DeviceCsrView& matrix);

  WordsView view() const {
    return {Index(row_starts_.size()) - 1, columns_, Index(words_.size()), row_starts_.data(), words_.data()};
  }
  std::size_t bytes() const { return row_starts_.bytes() + words_.bytes(); }

 private:
  Index columns_ = 0;
  Array<Index> row_starts_;
  Array<Word> words_;
};

}  // namespace sheaf::product
