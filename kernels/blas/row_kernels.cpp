#include "kernels/blas/row_kernels.hpp"

#include <bit>

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/subset.hpp"

namespace sheaf::blas {
namespace {

/// Columns of X that share a reading of the matrix.
constexpr int columns_together = 4;

template <class V>
constexpr int parts_of = sizeof(V) / sizeof(Scalar);

template <class V, std::size_t Count>
SHEAF_INLINE void add_parts(std::array<Scalar, Count>& sums, int j, const V& value) {
  sums[j * parts_of<V>] += dense::real_part(value);
  if constexpr (dense::is_complex<V>) sums[2 * j + 1] += value.im;
}

template <class V, std::size_t Count>
SHEAF_INLINE V join_parts(const std::array<Scalar, Count>& sums, int j) {
  return as<V>({sums[j * parts_of<V>], sums[(j + 1) * parts_of<V> - 1]});
}

/// Operands with their type.
template <class V>
struct Typed {
  V alpha;
  V beta;
  bool reads_x;
  bool reads_y;
  const V* x;
  V* y;
  Steps x_steps;
  Steps y_steps;

  explicit Typed(const Operands& given, Index first_column = 0)
      : alpha(as<V>(given.alpha)),
        beta(as<V>(given.beta)),
        reads_x(!equals(given.alpha, 0)),
        reads_y(!equals(given.beta, 0)),
        x(reinterpret_cast<const V*>(given.x) + first_column * given.x_steps.column),
        y(reinterpret_cast<V*>(given.y) + first_column * given.y_steps.column),
        x_steps(given.x_steps),
        y_steps(given.y_steps) {}

  SHEAF_INLINE V x_at(Offset row, Offset j) const { return x[row * x_steps.row + j * x_steps.column]; }
  SHEAF_INLINE V& y_at(Offset row, Offset j) const { return y[row * y_steps.row + j * y_steps.column]; }
  SHEAF_INLINE void update(V& target, const V& sum) const {
    target = reads_y ? alpha * sum + beta * target : alpha * sum;
  }
};

/// Width columns of a product. A Plain one takes whole rows as they are, times one vector without gaps.
template <class V, int Width, bool Plain>
struct RowProduct {
  static constexpr int sum_count = Width * parts_of<V>;
  using Sums = std::array<Scalar, sum_count>;

  Pass pass;
  Typed<V> operands;

  /// Calls use(column, value) if the entry counts.
  template <class Use>
  SHEAF_INLINE void visit(Index row, Offset k, const Use& use) const {
    const Index column = pass.matrix.column_indices[k];
    if (!Plain && !pass.band.holds(row, column)) return;
    V value = reinterpret_cast<const V*>(pass.matrix.values)[k];
    if constexpr (!Plain && dense::is_complex<V>) {
      value.im = pass.has_real_diagonal && column == row ? 0 : pass.band.conjugated ? -value.im : value.im;
    }
    use(column, value);
  }
  /// For a CPU, whose own prefetching leaves one core short of its bandwidth.
  void ask_ahead(Offset k) const {
    constexpr Offset lead = 512;
    __builtin_prefetch(pass.matrix.values + (k + lead) * parts_of<V>);
    __builtin_prefetch(pass.matrix.column_indices + k + lead);
  }
  SHEAF_INLINE void add(Index row, Offset k, Sums& sums) const {
    visit(row, k, [&](Index column, const V& value) {
      SHEAF_UNROLL
      for (int j = 0; j < Width; ++j)
        add_parts(sums, j, value * (Plain ? operands.x[column] : operands.x_at(column, j)));
    });
  }
  SHEAF_INLINE void finish(Index row, Sums sums) const {
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) {
      if (!Plain && pass.adds_identity) add_parts(sums, j, operands.x_at(row, j));
      operands.update(operands.y_at(row, j), join_parts<V>(sums, j));
    }
  }
};

#ifdef SHEAF_FOR_GPU
/// In a row of the mean length.
constexpr int entries_per_lane = 4;

int lanes_for(const DeviceCsrView& matrix) {
  return std::min<int>(gpu::lanes,
                       std::bit_ceil(unsigned(matrix.entries / std::max(1, matrix.rows) / entries_per_lane + 1)));
}

Index longest_for_lanes(const DeviceCsrView& matrix) { return 64 * lanes_for(matrix); }

template <class Product>
struct ShortRows {
  Product product;
  int width;
  Index longest;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const DeviceCsrView& matrix = product.pass.matrix;
    const Offset row = Offset{team.index()} * (gpu::loop_threads / width) + team.rank() / width;
    const int lane = team.rank() % width;
    const bool is_mine = row < matrix.rows && matrix.length(Index(row)) <= longest;
    typename Product::Sums sums{};
    if (is_mine) {
      const Offset end = matrix.row_starts[row + 1];
      for (Offset k = Offset{matrix.row_starts[row]} + lane; k < end; k += Offset{entries_per_lane} * width) {
        SHEAF_UNROLL
        for (Offset i = 0; i < entries_per_lane; ++i) {
          if (k + i * width < end) product.add(Index(row), k + i * width, sums);
        }
      }
    }
    for (int distance = 1; distance < width; distance *= 2) {
      SHEAF_UNROLL
      for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += team.shuffle_xor(sums[j], distance);
    }
    if (is_mine && lane == 0) product.finish(Index(row), sums);
  }
};

template <class Product>
struct LongRows {
  using Sums = typename Product::Sums;
  struct Cursor {
    const Product& product;
    Index row;
    Offset begin;
    Offset end;
    SHEAF_INLINE Sums operator()(Offset k) const {
      Sums terms{};
      product.add(row, k, terms);
      return terms;
    }
  };

  Product product;
  const Index* rows;

  SHEAF_INLINE Cursor open(Offset span) const {
    const Index* starts = product.pass.matrix.row_starts + rows[span];
    return {product, rows[span], starts[0], starts[1]};
  }
  SHEAF_INLINE void close(Offset span, const Sums& sums) const { product.finish(rows[span], sums); }
};

Array<Index> list_long_rows(Device& device, DeviceCsrView pattern) {
  const Index longest = longest_for_lanes(pattern);
  if (pattern.entries <= longest) return {};
  const Array<Flag> flags = make_flags(Gpu{}, device, pattern.rows);
  Flag* const is_long = flags.data();
  gpu::for_each(
      device, "sheaf::blas::mark_long_rows", pattern.rows,
      SHEAF_LAMBDA(Offset row) { is_long[row] = pattern.length(Index(row)) > longest; });
  return members(Gpu{}, device, flagged(Gpu{}, device, flags));
}

template <class Product>
void multiply_rows(Device& device, const Product& product, const Array<Index>& long_rows) {
  const DeviceCsrView& matrix = product.pass.matrix;
  const int width = lanes_for(matrix);
  gpu::launch_teams<gpu::loop_threads>(device, "sheaf::blas::multiply",
                                       {divide_up(matrix.rows, gpu::loop_threads / width), gpu::loop_threads},
                                       ShortRows<Product>{product, width, longest_for_lanes(matrix)});
  if (long_rows.size() == 0) return;
  gpu::sum_spans<Product::sum_count>(device, "sheaf::blas::multiply_long_rows", Offset(long_rows.size()),
                                     matrix.entries, LongRows<Product>{product, long_rows.data()});
}

template <class V, int Width, bool Plain>
void scatter_rows(const RowProduct<V, Width, Plain>& /*product*/) {
  throw Error(Error::Cause::unsupported, "a GPU multiplies by a transpose through a copy");
}
#else
Array<Index> list_long_rows(Device& /*device*/, const DeviceCsrView& /*pattern*/) { return {}; }

template <class Product>
void multiply_rows(Device& /*device*/, const Product& shared, const Array<Index>& /*long_rows*/) {
  const DeviceCsrView& matrix = shared.pass.matrix;
  const Offset grain = 1 + 2 * cpu::loop_grain * matrix.rows / (Offset{matrix.entries} + matrix.rows + 1);
  for_each_range("sheaf::blas::multiply", matrix.rows, grain, [&](Offset first, Offset last) {
    const Product product = shared;
    const Index* const starts = matrix.row_starts;
    for (Index row = Index(first); row < last; ++row) {
      // Two chains of additions, which also keep the compiler from gathering into one.
      typename Product::Sums sums{};
      typename Product::Sums others{};
      Offset k = starts[row];
      const Offset end = starts[row + 1];
      for (; k + 1 < end; k += 2) {
        product.ask_ahead(k);
        product.add(row, k, sums);
        product.add(row, k + 1, others);
      }
      if (k < end) product.add(row, k, sums);
      for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += others[j];
      product.finish(row, sums);
    }
  });
}

template <class V, int Width, bool Plain>
void scatter_rows(const RowProduct<V, Width, Plain> product) {
  const Index* const starts = product.pass.matrix.row_starts;
  const Typed<V>& operands = product.operands;
  for (Index row = 0; row < product.pass.matrix.rows; ++row) {
    std::array<V, Width> factors;
    for (int j = 0; j < Width; ++j) factors[j] = operands.alpha * operands.x_at(row, j);
    for (Offset k = starts[row], end = starts[row + 1]; k < end; ++k) {
      product.ask_ahead(k);
      product.visit(row, k, [&](Index column, const V& value) {
        for (int j = 0; j < Width; ++j) {
          V& target = Plain ? operands.y[column] : operands.y_at(column, j);
          target = target + value * factors[j];
        }
      });
    }
  }
}
#endif

/// Calls run(product) for each group of columns.
template <class V, class Run>
void for_each_product(const Pass& pass, const Operands& operands, const Run& run) {
  const bool is_plain =
      pass.band.is_everything() && !pass.band.conjugated && operands.x_steps.row == 1 && operands.y_steps.row == 1;
  for (Index j = 0; j < operands.columns;) {
    const Typed<V> typed(operands, j);
    if (operands.columns - j >= columns_together) {
      run(RowProduct<V, columns_together, false>{pass, typed});
      j += columns_together;
    } else {
      is_plain ? run(RowProduct<V, 1, true>{pass, typed}) : run(RowProduct<V, 1, false>{pass, typed});
      ++j;
    }
  }
}

template <class V>
class TypedKernels final : public RowKernels {
 public:
  explicit TypedKernels(Device& device) : device_(device), reducer_(device) {}

  Array<Index> find_long_rows(const DeviceCsrView& pattern) override { return list_long_rows(device_, pattern); }

  void multiply(const Pass& pass, const Array<Index>& long_rows, const Operands& operands) override {
    for_each_product<V>(pass, operands, [&](const auto& product) { multiply_rows(device_, product, long_rows); });
  }

  void scatter(const Pass& pass, const Operands& operands) override {
    for_each_product<V>(pass, operands, [](const auto& product) { scatter_rows(product); });
  }

  void combine(Index rows, const Operands& operands, const Scalar* weights) override {
    const Typed<V> given(operands);
    if (operands.columns == 1 && given.x_steps.row == 1 && given.y_steps.row == 1 && weights == nullptr) {
      return backend::for_each(
          device_, "sheaf::blas::combine", rows,
          SHEAF_LAMBDA(Offset i) { given.update(given.y[i], given.reads_x ? given.x[i] : V(0)); });
    }
    const V* const factors = reinterpret_cast<const V*>(weights);
    const bool goes_down = given.y_steps.row == 1;
    const Offset inner = goes_down ? rows : operands.columns;
    backend::for_each_task(
        device_, "sheaf::blas::combine_dense", Offset{rows} * operands.columns, SHEAF_LAMBDA(Offset k) {
          const Offset row = goes_down ? k % inner : k / inner;
          const Offset j = goes_down ? k / inner : k % inner;
          const V value = given.reads_x ? given.x_at(row, j) : V(0);
          given.update(given.y_at(row, j), factors != nullptr ? factors[row] * value : value);
        });
  }

  Number dot(Index rows, const Scalar* w, const Scalar* y) override {
    const V* const left = reinterpret_cast<const V*>(w);
    const V* const right = reinterpret_cast<const V*>(y);
    const auto sums = reducer_.reduce<parts_of<V>, Sum>(
        "sheaf::blas::dot", rows, SHEAF_LAMBDA(Offset i) {
          std::array<Scalar, parts_of<V>> terms{};
          add_parts(terms, 0, dense::conjugate(left[i]) * right[i]);
          return terms;
        });
    return join_parts<V>(sums, 0);
  }

 private:
  Device& device_;
  backend::Reducer reducer_;
};

}  // namespace

std::unique_ptr<RowKernels> make_row_kernels(Backend /*tag*/, Device& device, int parts) {
  if (parts == 1) return std::make_unique<TypedKernels<Scalar>>(device);
  return std::make_unique<TypedKernels<Number>>(device);
}

}  // namespace sheaf::blas
