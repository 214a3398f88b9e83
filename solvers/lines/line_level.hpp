// The factors of a set of lines under one choice of separators. Its reduced system is another level, on one rank.
#pragma once

#include "kernels/backend/array.hpp"
#include "solvers/lines/line_cuts.hpp"

namespace sheaf {

struct RowFault {
  /// Global.
  Offset block_row;
  BlockFault fault;
};

/// Construction and factor() are collective, and so are their errors.
class LineLevel {
 public:
  LineLevel(Device& device, Communicator ranks, SeparatorKernels& kernels, const ColouredLines& lines,
            const CutRules& rules, bool gpu_aware_mpi, bool is_reduced = false);

  /// Waits, and returns the faults that this rank met, which may be in other ranks' rows. A line may have several. A
  /// reduced system comes with what was `given` for its rows; see given_width().
  std::vector<RowFault> factor(const LineSource& source, const Scalar* given = nullptr);
  /// Involves the ranks that share lines of this colour, and no others.
  void update(Index colour, const LineUpdate& update);

  /// On all ranks.
  Offset split_lines() const { return split_lines_; }
  /// Whether this rank does just what it would in the listed order, whichever was asked for.
  bool is_as_listed() const { return is_as_listed_; }
  std::vector<Index> visiting_order() const;
  std::size_t factor_bytes() const;
  std::size_t device_bytes() const;

 private:
  struct Colour {
    ItemRange whole;
    SplitGroup split;
    RangeExchange exchange;
  };

  void allocate(const LineCuts& cuts, bool gpu_aware_mpi);
  SplitView view() const { return {size_, parts_.data(), separators_.data(), couplings_.data(), growth_limit_}; }
  Index part_group(Index colour) const { return static_cast<Index>(colours_.size()) + colour; }
  Array<Scalar> corner_room(std::size_t segments) const;
  void judge_whole_lines(const Scalar* given);
  void form_reduced(const LineSource& source, const Scalar* given, const ReducedBlocks& reduced);
  void collect_flags(std::vector<RowFault>& faults);

  Device& device_;
  Communicator ranks_;
  SeparatorKernels& kernels_;
  int size_;
  Scalar growth_limit_;
  Offset first_block_row_ = 0;
  Offset split_lines_ = 0;
  bool is_as_listed_ = false;
  std::vector<Colour> colours_;
  /// Null without segments.
  std::unique_ptr<LineFactors> factors_;

  Array<Part> parts_;
  Array<Separator> separators_;
  Array<Index> split_rows_;
  Array<Scalar> couplings_;
  /// Of a reduced system's whole lines.
  Array<Index> last_rows_;
  /// Whether any is raised, and then one for each separator and each of last_rows_.
  Array<unsigned char> flags_;

  /// Null if no line meets here.
  std::unique_ptr<LineLevel> reduced_;
  std::vector<Offset> origins_;
  Index slots_ = 0;
  /// The most items that a colour exchanges.
  Index staged_items_ = 0;

  /// Vectors of which only the split lines' rows are used.
  Array<Scalar> sides_;
  Array<Scalar> solutions_;
  /// By slot: the reduced right-hand side, and then the solution.
  Array<Scalar> reduced_vector_;
  Array<Scalar> staging_;
};

}  // namespace sheaf
