#include "kernels/blas/forms.hpp"

#include "kernels/blas/kernel_support.hpp"

namespace sheaf::blas {
namespace {

/// The entries of a row that are in a band.
struct Stretch {
  Index first = 0;
  Index count = 0;

  SHEAF_INLINE Stretch(const DeviceCsrView& matrix, Index row, Band band) {
    if (band.is_empty()) return;
    first = band.lowest == -Band::far ? matrix.row_starts[row] : matrix.first_from(row, row + band.lowest);
    count = (band.highest == Band::far ? matrix.row_starts[row + 1] : matrix.first_from(row, row + band.highest + 1)) -
            first;
  }
};

class FormKernels final : public Forms {
 public:
  FormKernels(Device& device, int parts) : device_(device), numbers_{parts} {}

  Mapped expand(const DeviceCsrView& stored, const Recipe& recipe) override {
    Mapped turned{{}, {stored.entries, {}, {}}};
    if (!recipe.mirrored.is_empty())
      turned.pattern = transpose_pattern(Backend{}, device_, stored, turned.sources.items);
    if (recipe.mirrored.is_everything()) return turned;
    // Each row is a stretch of the stored row and one of the transpose's, with the identity between.
    const DeviceCsrView given = stored;
    const DeviceCsrView transposed = turned.pattern;
    const Index* const transposed_items = turned.sources.items.data();
    const Band own_band = recipe.own;
    const Band mirrored_band = recipe.mirrored.turned();
    Array<Index> row_starts = indices(device_, recipe.rows + 1);
    const Array<Stretch> stretch_pairs(device_, "sheaf::blas::stretches", 2 * std::size_t(recipe.rows));
    Index* const starts = row_starts.data();
    Stretch* const stretches = stretch_pairs.data();
    const bool own_comes_first = (own_band.is_empty() ? recipe.mirrored : own_band).lowest == -Band::far;
    const int middle = recipe.adds_identity ? 1 : 0;
    for_each_task(
        device_, "sheaf::blas::count_form", recipe.rows, SHEAF_LAMBDA(Offset row) {
          const Stretch own(given, Index(row), own_band);
          const Stretch mirrored(transposed, Index(row), mirrored_band);
          stretches[2 * row] = own_comes_first ? own : mirrored;
          stretches[2 * row + 1] = own_comes_first ? mirrored : own;
          starts[row] = own.count + middle + mirrored.count;
        });
    const Index entries = count_to_starts(Backend{}, device_, starts, recipe.rows, "entries");
    Array<Index> column_indices = indices(device_, entries);
    Array<Index> item_array = indices(device_, entries);
    Index* const columns = column_indices.data();
    Index* const items = item_array.data();
    for_each_entry(
        device_, "sheaf::blas::expand", {recipe.rows, recipe.columns, entries, starts},
        SHEAF_LAMBDA(Index row, Index k) {
          const Stretch left = stretches[2 * Offset{row}];
          const Index step = k - starts[row];
          const bool is_left = step < left.count;
          const Index at =
              is_left ? left.first + step : stretches[2 * Offset{row} + 1].first + step - left.count - middle;
          if (middle > 0 && step == left.count) {
            columns[k] = row;
            items[k] = Band::far;
          } else {
            columns[k] = (is_left == own_comes_first ? given : transposed).column_indices[at];
            items[k] = is_left == own_comes_first ? at : ~transposed_items[at];
          }
        });
    return {{recipe.columns, std::move(row_starts), std::move(column_indices)},
            {stored.entries, std::move(item_array), {}}};
  }

  void fill(const Mapped& expanded, const Recipe& recipe, const Scalar* stored, Scalar* result) override {
    const DeviceCsrView pattern = expanded.pattern;
    const Index* const items = expanded.sources.items.data();
    const bool conjugates = (recipe.mirrored.is_everything() ? recipe.mirrored : recipe.own).conjugated;
    const bool conjugates_negative = recipe.mirrored.conjugated;
    const Numbers numbers = numbers_;
    for_each_task(
        device_, "sheaf::blas::fill_form", pattern.entries, SHEAF_LAMBDA(Offset k) {
          const Index item = items[k];
          const Number value = item == Band::far ? Number(1) : numbers.get(stored, item < 0 ? ~item : item);
          numbers.put(result, k, (item < 0 ? conjugates_negative : conjugates) ? dense::conjugate(value) : value);
        });
    if (!recipe.has_real_diagonal) return;
    for_each_task(
        device_, "sheaf::blas::real_diagonal", pattern.rows, SHEAF_LAMBDA(Offset row) {
          const Offset k = pattern.find(Index(row), Index(row));
          if (k >= 0) result[2 * k + 1] = 0;
        });
  }

  Index find(const DeviceCsrView& matrix, Index row, Index column) override {
    const Array<Index> answer = indices(device_, 1);
    Index* const place = answer.data();
    const DeviceCsrView given = matrix;
    for_each_task(
        device_, "sheaf::blas::find", 1, SHEAF_LAMBDA(Offset) { *place = given.find(row, column); });
    return answer.to_host()[0];
  }

  Index find_missing_diagonal(const DeviceCsrView& matrix) override { return first_without_diagonal(device_, matrix); }

  void get_diagonal(const DeviceCsrView& matrix, Scalar* diagonal) override {
    const DeviceCsrView given = matrix;
    const Numbers numbers = numbers_;
    for_each_task(
        device_, "sheaf::blas::get_diagonal", std::min(matrix.rows, matrix.columns), SHEAF_LAMBDA(Offset row) {
          const Index k = given.find(Index(row), Index(row));
          numbers.put(diagonal, row, k >= 0 ? numbers.get(given.values, k) : Number(0));
        });
  }

  void update_diagonal(const DeviceCsrView& pattern, Scalar* values, DiagonalUpdate update, Number alpha,
                       const Scalar* diagonal) override {
    const DeviceCsrView given = pattern;
    const Numbers numbers = numbers_;
    for_each_task(
        device_, "sheaf::blas::update_diagonal", std::min(pattern.rows, pattern.columns), SHEAF_LAMBDA(Offset row) {
          Number value = diagonal != nullptr ? numbers.get(diagonal, row) : alpha;
          if (diagonal != nullptr && !equals(alpha, 1)) value = alpha * value;
          const Index k = given.find(Index(row), Index(row));
          numbers.put(values, k, update == DiagonalUpdate::add ? numbers.get(values, k) + value : value);
        });
  }

  DeviceCsr real_form(const DeviceCsrView& matrix, int height) override {
    const Index rows = narrow(Offset{matrix.rows} * height + 1, "rows of a complex matrix's real form") - 1;
    const Index width = narrow(Offset{matrix.columns} * 2, "columns of a complex matrix's real form");
    const Index entries = narrow(Offset{matrix.entries} * 2 * height, "entries of a complex matrix's real form");
    Array<Index> row_starts = indices(device_, rows + 1);
    Array<Index> column_indices = indices(device_, entries);
    Array<Scalar> numbers(device_, "sheaf::blas::values", entries);
    Index* const starts = row_starts.data();
    Index* const columns = column_indices.data();
    Scalar* const values = numbers.data();
    const DeviceCsrView given = matrix;
    for_each_task(
        device_, "sheaf::blas::real_starts", rows + 1, SHEAF_LAMBDA(Offset row) {
          const Index from = Index(row / height);
          starts[row] =
              row == 0 ? 0 : 2 * (given.row_starts[from] * height + (row % height > 0 ? given.length(from) : 0));
        });
    for_each_entry(
        device_, "sheaf::blas::real_form", matrix, SHEAF_LAMBDA(Index row, Index k) {
          for (int i = 0; i < height; ++i) {
            const Index at = starts[row * height + i] + 2 * (k - given.row_starts[row]);
            for (int j = 0; j < 2; ++j) {
              columns[at + j] = 2 * given.column_indices[k] + j;
              values[at + j] = (i > j ? -1 : 1) * given.values[2 * k + (i ^ j)];
            }
          }
        });
    return {width, std::move(row_starts), std::move(column_indices), std::move(numbers)};
  }

  DeviceCsr complex_pattern(const DeviceCsrView& real) override {
    Array<Index> row_starts = indices(device_, real.rows + 1);
    Array<Index> column_indices = indices(device_, real.entries / 2);
    Index* const starts = row_starts.data();
    Index* const columns = column_indices.data();
    const DeviceCsrView given = real;
    for_each_task(
        device_, "sheaf::blas::complex_starts", real.rows + 1,
        SHEAF_LAMBDA(Offset row) { starts[row] = row > 0 ? given.row_starts[row] / 2 : 0; });
    for_each_task(
        device_, "sheaf::blas::complex_columns", real.entries / 2,
        SHEAF_LAMBDA(Offset k) { columns[k] = given.column_indices[2 * k] / 2; });
    return {real.columns / 2, std::move(row_starts), std::move(column_indices)};
  }

  Index make_unit(const DeviceCsrView& pattern, Scalar* values, Scalar* weights) override {
    const DeviceCsrView given = pattern;
    auto* const entries = reinterpret_cast<Number*>(values);
    auto* const inverses = reinterpret_cast<Number*>(weights);
    const Index bad = find_first(
        device_, "sheaf::blas::invert_diagonal", pattern.rows, SHEAF_LAMBDA(Index row) {
          const Index k = given.find(row, row);
          const bool is_bad = k < 0 || !dense::is_invertible(entries[k]);
          inverses[row] = is_bad ? Number(0) : dense::reciprocal(entries[k]);
          return is_bad;
        });
    for_each_entry(
        device_, "sheaf::blas::make_unit", pattern, SHEAF_LAMBDA(Index row, Index k) {
          entries[k] = given.column_indices[k] == row ? Number(1) : dense::conjugate(inverses[row] * entries[k]);
        });
    return bad;
  }

 private:
  Device& device_;
  Numbers numbers_;
};

}  // namespace

std::unique_ptr<Forms> make_forms(Backend /*tag*/, Device& device, int parts) {
  return std::make_unique<FormKernels>(device, parts);
}

}  // namespace sheaf::blas
