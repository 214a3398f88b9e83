// Factors lines of small blocks. A walker holds one column of its arm's block in registers.
#include "kernels/lines/steps.hpp"
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

/// Inverts a block by Gauss-Jordan elimination with partial pivoting. The lane then has column index() of the inverse.
/// A singular block leaves values that fail is_regular().
template <int Size>
class ColumnInverter {
 public:
  SHEAF_TEAM_INLINE ColumnInverter(const gpu::Team& team, const Seat<Size>& seat, Scalar (&own)[Size]) {
    // The pivot column becomes a column of the inverse, but for this factor.
    Scalar factor = 0;
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      Scalar column[Size];
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) column[(k + i) % Size] = seat.from_component(team, own[(k + i) % Size], k);
      // The diagonal is usually the pivot, so its reciprocal does not wait for the search.
      Scalar reciprocal = gpu::in_register(gpu::quick_reciprocal(column[k]));
      bool has_larger = false;
      SHEAF_UNROLL
      for (int i = k + 1; i < Size; ++i) has_larger |= dense::magnitude(column[i]) > dense::magnitude(column[k]);
      if (has_larger) {
        bring_up_largest(k, column, own);
        reciprocal = gpu::quick_reciprocal(column[k]);
      }
      const bool is_pivot = seat.component == k;
      const Scalar above = is_pivot ? 0 : own[k] * reciprocal;
      SHEAF_UNROLL
      for (int i = 1; i < Size; ++i) own[(k + i) % Size] -= column[(k + i) % Size] * above;
      own[k] = is_pivot ? -1 : above;
      if (is_pivot) factor = -reciprocal;
    }
    SHEAF_UNROLL
    for (Scalar& entry : own) entry *= factor;
    index_ = static_cast<int>(origins_ >> 4 * seat.component & 0xf);
  }

  SHEAF_TEAM_INLINE int index() const { return index_; }

 private:
  SHEAF_TEAM_INLINE void bring_up_largest(int k, Scalar (&column)[Size], Scalar (&own)[Size]) {
    const Scalar top = column[k];
    const Scalar own_top = own[k];
    int largest = k;
    SHEAF_UNROLL
    for (int i = k + 1; i < Size; ++i) {
      const bool is_larger = dense::magnitude(column[i]) > dense::magnitude(column[k]);
      largest = is_larger ? i : largest;
      column[k] = is_larger ? gpu::in_register(column[i]) : column[k];
    }
    SHEAF_UNROLL
    for (int i = k + 1; i < Size; ++i) {
      const Scalar entry = gpu::in_register(own[i]);
      own[k] = largest == i ? entry : own[k];
      own[i] = largest == i ? own_top : entry;
      column[i] = largest == i ? top : gpu::in_register(column[i]);
    }
    const std::uint64_t difference = (origins_ >> 4 * k ^ origins_ >> 4 * largest) & 0xf;
    origins_ ^= difference << 4 * k | difference << 4 * largest;
  }

  /// Where each row came from, in four bits.
  std::uint64_t origins_ = 0xfedcba9876543210;
  int index_;
};

template <int Size>
struct FactorLines {
  struct alignas(Size > 1 ? 16 : 8) Block {
    static constexpr int pitch = Size | 1;
    Scalar entries[Size * pitch];
    SHEAF_TEAM_INLINE Scalar& operator()(int i, int j) { return entries[i + j * pitch]; }
  };
  struct Cell {
    /// The row's blocks towards the end of its arm and towards the middle. The walkers multiply the second by W.
    Block outer;
    Block inner;
    Block diagonal;
    Block inverse;
    /// Puts neighbouring cells in different banks.
    Scalar padding;
  };
  static constexpr std::size_t cell_bytes = 2 * sizeof(Cell);
  static constexpr int most_threads = Size <= 12 ? 256 : 128;
  static constexpr int least_teams = Size <= 5 ? 4 : Size <= 12 ? 2 : 3;

  TeamLines lines;
  int cells;
  LineBlocks source;

  /// sum += Sign block vector
  template <int Sign>
  SHEAF_TEAM_INLINE static void add_product(Scalar (&sum)[Size], Block& block, const Scalar (&vector)[Size]) {
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) sum[i] += block(i, j) * (Sign * vector[j]);
    }
  }

  SHEAF_TEAM_INLINE void check_growth(const Seat<Size>& seat, Cell& cell, int distance,
                                      const Scalar (&own)[Size]) const {
    const int j = seat.component;
    Scalar entry = own[0];
    SHEAF_UNROLL
    for (int i = 1; i < Size; ++i) entry = i == j ? gpu::in_register(own[i]) : entry;
    if (!has_grown(entry, cell.diagonal(j, j))) return;
    Scalar largest = 0;
    SHEAF_UNROLL_BY(1)
    for (int k = 0; k < Size; ++k) {
      for (const Scalar given : {cell.outer(j, k), cell.diagonal(j, k), cell.inner(j, k)})
        largest = dense::larger(largest, dense::magnitude(given));
    }
    if (has_grown(entry, largest) && seat.owns(distance)) lines.note(seat.position(distance), BlockFault::unstable);
  }

  /// `ahead` is the lane's column of W times the inner block: of the row before, and then of this one.
  SHEAF_TEAM_INLINE void eliminate(const gpu::Team& team, const Seat<Size>& seat, Cell& cell, int distance,
                                   Scalar (&ahead)[Size]) const {
    Scalar own[Size];
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) own[i] = cell.diagonal(i, seat.component);
    add_product<-1>(own, cell.outer, ahead);
    if (distance == 0) {
      SHEAF_UNROLL
      for (Scalar& entry : own) entry += seat.from_other_arm(team, entry);
    }
    check_growth(seat, cell, distance, own);
    const ColumnInverter<Size> inverter(team, seat, own);
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) {
      if (seat.is_active) cell.inverse(i, inverter.index()) = own[i];
      own[i] = cell.inner(i, seat.component);
      ahead[i] = 0;
    }
    team.lane_barrier();
    add_product<1>(ahead, cell.inverse, own);
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) {
      if (seat.is_active) cell.inner(i, seat.component) = ahead[i];
    }
  }

  /// Beyond an arm the walkers find the identity. The second arm finds only its own block of the middle row.
  SHEAF_TEAM_INLINE void fetch(const Seat<Size>& seat, Cell& cell, int distance, Index row) const {
    const int i = seat.component;
    const Offset first = Offset{row} * Size * Size + i;
    const auto fetch_row = [&](Block& to, const Scalar* from, bool exists, bool is_identity) {
      if (exists) {
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) gpu::start_copy(&to(i, j), from + first + j * Size);
      } else {
        SHEAF_UNROLL_BY(1)
        for (int j = 0; j < Size; ++j) to(i, j) = is_identity && i == j ? 1 : 0;
      }
    };
    fetch_row(cell.outer, seat.is_second ? source.upper : source.lower, distance < seat.reach, false);
    fetch_row(cell.diagonal, source.diagonal, seat.owns(distance), distance > 0);
    fetch_row(cell.inner, seat.is_second ? source.lower : source.upper,
              seat.owns(distance) && (distance > 0 || seat.other_reach > 0), false);
  }

  SHEAF_TEAM_INLINE void store(const Seat<Size>& seat, Cell& cell, int distance) const {
    const int i = seat.component;
    const Offset first = Offset{seat.position(distance)} * Size * Size + i;
    Scalar* const outer = (seat.is_second ? lines.upper : lines.lower) + first;
    Scalar* const inner = (seat.is_second ? lines.lower : lines.upper) + first;
    Scalar inverse[Size];
    bool is_sound = true;
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      lines.inverse[first + j * Size] = inverse[j] = cell.inverse(i, j);
      inner[j * Size] = cell.inner(i, j);
      is_sound &= is_regular(cell.diagonal(j, i), inverse[j]);
    }
    if (!is_sound) lines.note(seat.position(distance), BlockFault::singular);
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      Scalar sum = 0;
      SHEAF_UNROLL
      for (int k = 0; k < Size; ++k) sum += inverse[k] * cell.outer(k, j);
      outer[j * Size] = sum;
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Seat<Size> seat(team, lines, cells);
    const auto cell_for = [&](int chunk) {
      return reinterpret_cast<Cell*>(team.scratch()) + (chunk & 1) * cells + seat.cell;
    };
    if (seat.is_walker) {
      Scalar ahead[Size] = {};
      for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
        team.barrier();
        SHEAF_UNROLL_BY(1)
        for (int step = seat.steps_in(chunk) - 1; step >= 0; --step)
          eliminate(team, seat, cell_for(chunk)[step], seat.distance(chunk) + step, ahead);
      }
      team.barrier();
      return;
    }
    Index row = seat.row_at(lines, seat.distance(seat.chunks - 1));
    SHEAF_UNROLL_BY(1)
    for (int chunk = seat.chunks - 1; chunk >= -2; --chunk) {
      if (seat.owns(seat.distance(chunk + 2))) store(seat, *cell_for(chunk), seat.distance(chunk + 2));
      team.lane_barrier();
      if (chunk >= 0 && seat.is_active) fetch(seat, *cell_for(chunk), seat.distance(chunk), row);
      row = seat.row_at(lines, seat.distance(chunk - 1));
      gpu::finish_copies();
      if (chunk >= -1) team.barrier();
    }
  }
};

}  // namespace

void factor_in_pipeline(Device& device, const TeamLines& lines, int cells, const LineBlocks& source) {
  launch_pipeline<FactorLines>(device, "sheaf::lines::factor", lines, cells, source);
}

}  // namespace sheaf
