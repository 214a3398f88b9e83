// A pattern with its columns packed into words of bits, as in Deveci, Trott and Rajamanickam (2018).
#pragma once

#include "kernels/product/engine.hpp"
#include "kernels/product/word.hpp"

namespace sheaf::product {

struct WordsView {
  Index rows;
  Index columns;
  Index count;
  const Index* row_starts;
  /// If null, each of the matrix's entries is a word.
  const Word* words;
  const Index* column_indices;

  SHEAF_INLINE Word operator[](Index k) const {
    if (words != nullptr) return words[k];
    const auto column = static_cast<unsigned>(column_indices[k]);
    return {static_cast<Index>(column / 32), 1U << column % 32};
  }
};

class WordRows {
 public:
  WordRows() = default;
  /// Packs nothing if the rows are short, or if that would take much of the workspace.
  WordRows(const Workspace& workspace, const DeviceCsrView& matrix);

  /// Takes the same pattern again.
  WordsView view(const DeviceCsrView& matrix) const {
    if (words_.size() == 0)
      return {matrix.rows, matrix.columns, matrix.entries, matrix.row_starts, nullptr, matrix.column_indices};
    return {matrix.rows, matrix.columns, Index(words_.size()), row_starts_.data(), words_.data(), nullptr};
  }
  std::size_t bytes() const { return row_starts_.bytes() + words_.bytes(); }

 private:
  Array<Index> row_starts_;
  Array<Word> words_;
};

}  // namespace sheaf::product
