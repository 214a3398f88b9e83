#include "solvers/lines/separators.hpp"

#include <limits>

#include "kernels/backend/loops.hpp"
#include "kernels/lines/steps.hpp"

namespace sheaf {
namespace {

// Lines are split when they are few, so every kernel gives each entry a thread of its own.

using Block = dense::MatrixView<const Scalar>;

template <class T>
SHEAF_INLINE dense::MatrixView<T> block_at(T* blocks, Offset number, int size) {
  return {blocks + number * size * size, size, size};
}

SHEAF_INLINE Band band_towards(int side) { return side == 0 ? Band::lower : Band::upper; }

SHEAF_INLINE Scalar row_times(const Block& a, int i, const Scalar* x, int step = 1) {
  Scalar sum = 0;
  SHEAF_UNROLL_BY(4)
  for (int k = 0; k < a.columns; ++k) sum += a(i, k) * x[k * step];
  return sum;
}

enum Coupling { in_part, in_separator };

SHEAF_INLINE Block coupling(const SplitView& view, Index joint, Coupling which, bool transposed = false) {
  const Block block = block_at<const Scalar>(view.couplings, Offset{2} * joint + (which ^ int{transposed}), view.size);
  return transposed ? block.transposed() : block;
}

/// Entry (i, j) of a numbered block.
struct Entry {
  Offset block;
  int i;
  int j;
  SHEAF_INLINE Entry(Offset item, int size) : block(item / (size * size)) {
    const int within = static_cast<int>(item - block * size * size);
    j = within / size;
    i = within - j * size;
  }
};

/// Component i of the k-th block row of a list.
struct Component {
  Index k;
  int i;
  SHEAF_INLINE Component(Offset item, int size)
      : k(static_cast<Index>(item) / size), i(static_cast<Index>(item) % size) {}
};

/// Each corner times the coupling in its column: how a part's end answers a separator.
struct Answer {
  SplitView view;
  LineSource source;
  const Scalar* corners;
  Scalar* answers;

  SHEAF_INLINE void operator()(Offset item) const {
    const int size = view.size;
    const auto [corner, i, j] = Entry(item, size);
    const Part& part = view.parts[corner / 4];
    const int row_end = static_cast<int>(corner / 2 % 2);
    const int column_end = static_cast<int>(corner % 2);
    const Part::End end = part.ends[column_end];
    if (end.joint < 0) return;
    const Block inward = source.block(band_towards(column_end), end.row, size);
    // The two corners of a column each keep one of its couplings.
    block_at(view.couplings, Offset{2} * end.joint + row_end, size)(i, j) =
        row_end == in_part ? inward(i, j) : source.block(band_towards(1 - column_end), end.separator_row, size)(i, j);
    if (part.ends[row_end].joint >= 0)
      answers[item] = row_times(block_at(corners, corner, size), i, &inward(0, j), inward.row_step);
  }
};

struct FormReduced {
  SplitView view;
  LineSource source;
  const Scalar* given;
  const Scalar* answers;
  ReducedBlocks reduced;
  FaultFlags grown;

  SHEAF_INLINE void operator()(Offset item) const {
    const int size = view.size;
    const auto [number, i, j] = Entry(item, size);
    const Separator& separator = view.separators[number];
    const Scalar original = source.block(Band::diagonal, separator.row, size)(i, j);
    Scalar diagonal = original;
    // Terms that cancel have lost their digits all the same.
    Scalar added = 0;
    for (int side = 0; side < 2; ++side) {
      const Index part = separator.sides[side];
      Scalar across = part == Separator::another ? source.block(band_towards(side), separator.row, size)(i, j) : 0;
      if (part >= 0) {
        const Part::End* ends = view.parts[part].ends;
        const int near = 1 - side;
        const Block outward = coupling(view, ends[near].joint, in_separator);
        const Offset first_answer = Offset{4} * part + 2 * near;
        const Scalar back = row_times(outward, i, &block_at(answers, first_answer + near, size)(0, j));
        diagonal -= back;
        added += dense::magnitude(back);
        if (ends[side].joint >= 0) across = -row_times(outward, i, &block_at(answers, first_answer + side, size)(0, j));
      }
      block_at(side == 0 ? reduced.bands[0] : reduced.bands[2], separator.slot, size)(i, j) = across;
      if (separator.is_folded) {
        diagonal += across;
        added += dense::magnitude(across);
      }
    }
    block_at(reduced.bands[1], separator.slot, size)(i, j) = diagonal;

    const Scalar* inherited = given != nullptr ? given + Offset{separator.row} * given_width(size) : nullptr;
    Scalar* kept = reduced.given + Offset{separator.slot} * given_width(size);
    kept[j * size + i] = inherited != nullptr ? inherited[j * size + i] : original;
    const GivenRow own(source, separator.row, size, separator.sides[0] != Separator::nothing,
                       separator.sides[1] != Separator::nothing);
    const auto largest = [&](int row, int column) {
      return inherited != nullptr ? block_at(inherited, 1, size)(row, column) : own(row, column);
    };
    block_at(kept, 1, size)(i, j) = largest(i, j);
    if (has_grown(added, largest(j, j), view.growth_limit) &&
        is_unstable(added, i, j, size, largest, view.growth_limit))
      grown.raise(number);
  }
};

/// The last corner of the inverse is the inverse of what elimination leaves of the last diagonal block.
struct JudgeLastRow {
  int size;
  const Index* last_rows;
  const Scalar* given;
  const Scalar* corners;
  FaultFlags singular;

  SHEAF_INLINE void operator()(Offset item) const {
    const auto [segment, i, j] = Entry(item, size);
    const Scalar original = given[Offset{last_rows[segment]} * given_width(size) + j * size + i];
    if (!is_regular(original, block_at(corners, 4 * segment + 3, size)(j, i))) singular.raise(segment);
  }
};

struct Residual {
  int size;
  const Index* rows;
  LineUpdate update;
  Scalar* sides;

  SHEAF_INLINE void operator()(Offset item) const {
    const auto [k, i] = Component(item, size);
    sides[rows[k] * size + i] = update.residual(rows[k], i, size);
  }
};

/// The separators' components come first, and then any that are to be copied.
struct ReduceSides {
  SplitView view;
  ItemRange separators;
  const Index* rows;
  bool transposed;
  const Scalar* b;
  const Scalar* solutions;
  Scalar* sides;
  Scalar* reduced;

  SHEAF_INLINE void operator()(Offset item) const {
    const int size = view.size;
    if (const Offset copied = item - Offset{separators.count} * size; copied >= 0) {
      const auto [k, i] = Component(copied, size);
      sides[rows[k] * size + i] = b[rows[k] * size + i];
      return;
    }
    const auto [k, i] = Component(item, size);
    const Separator& separator = view.separators[separators.first + k];
    Scalar value = b[separator.row * size + i];
    for (int side = 0; side < 2; ++side) {
      if (separator.sides[side] < 0) continue;
      const Part::End end = view.parts[separator.sides[side]].ends[1 - side];
      value -= row_times(coupling(view, end.joint, in_separator, transposed), i, solutions + end.row * size);
    }
    reduced[Offset{separator.slot} * size + i] = value;
  }
};

/// The parts' components come first, and then the separators'. One thread takes both ends, which may be the same row.
struct Expand {
  SplitView view;
  ItemRange parts;
  ItemRange separators;
  LineUpdate update;
  const Scalar* reduced;
  Scalar* sides;

  SHEAF_INLINE void operator()(Offset item) const {
    const int size = view.size;
    const auto [k, i] = Component(item, size);
    if (k >= parts.count) {
      const Separator& separator = view.separators[separators.first + (k - parts.count)];
      return update.finish(separator.row * size + i, reduced[separator.slot * size + i]);
    }
    for (const Part::End& end : view.parts[parts.first + k].ends) {
      if (end.joint < 0) continue;
      sides[end.row * size + i] -= row_times(coupling(view, end.joint, in_part, update.transposed), i,
                                             reduced + Offset{end.separator_slot} * size);
    }
  }
};

struct Overwrite {
  int size;
  const Index* rows;
  const Scalar* from;
  Scalar* x;
  Scalar otherwise = std::numeric_limits<Scalar>::quiet_NaN();

  SHEAF_INLINE void operator()(Offset item) const {
    const auto [k, i] = Component(item, size);
    x[rows[k] * size + i] = from != nullptr ? from[rows[k] * size + i] : otherwise;
  }
};

class Kernels final : public SeparatorKernels {
 public:
  explicit Kernels(Device& device) : device_(device) {}

  void form(const SplitView& view, Index parts, Index separators, const LineSource& source, const Scalar* given,
            const Scalar* corners, Scalar* spare, const ReducedBlocks& reduced, const FaultFlags& grown) override {
    const Offset entries = Offset{view.size} * view.size;
    backend::for_each(device_, "sheaf::lines::answer", 4 * entries * parts, Answer{view, source, corners, spare});
    backend::for_each(device_, "sheaf::lines::form_reduced", entries * separators,
                      FormReduced{view, source, given, spare, reduced, grown});
  }

  void judge(int size, std::span<const Index> last_rows, const Scalar* given, const Scalar* corners,
             const FaultFlags& singular) override {
    backend::for_each(device_, "sheaf::lines::judge", std::ssize(last_rows) * size * size,
                      JudgeLastRow{size, last_rows.data(), given, corners, singular});
  }

  void residual(int size, std::span<const Index> rows, const LineUpdate& update, Scalar* sides) override {
    backend::for_each(device_, "sheaf::lines::residual", std::ssize(rows) * size,
                      Residual{size, rows.data(), update, sides});
  }

  void reduce(const SplitView& view, const SplitGroup& group, bool transposed, const Scalar* b, const Scalar* solutions,
              Scalar* sides, Scalar* reduced) override {
    const Offset copied = b != sides && group.parts.count > 0 ? std::ssize(group.rows) : 0;
    backend::for_each(device_, "sheaf::lines::reduce", (group.separators.count + copied) * view.size,
                      ReduceSides{view, group.separators, group.rows.data(), transposed, b, solutions, sides, reduced});
  }

  void expand(const SplitView& view, const SplitGroup& group, const LineUpdate& update, const Scalar* reduced,
              Scalar* sides) override {
    backend::for_each(device_, "sheaf::lines::expand", Offset{group.parts.count + group.separators.count} * view.size,
                      Expand{view, group.parts, group.separators, update, reduced, sides});
  }

  void overwrite(int size, std::span<const Index> rows, const Scalar* from, Scalar* x) override {
    backend::for_each(device_, "sheaf::lines::overwrite", std::ssize(rows) * size,
                      Overwrite{size, rows.data(), from, x});
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<SeparatorKernels> make_separator_kernels(Backend /*tag*/, Device& device) {
  return std::make_unique<Kernels>(device);
}

}  // namespace sheaf
