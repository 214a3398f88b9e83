#include "kernels/blas/store.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/product/sparse_product.hpp"
#include "kernels/product/sparse_sum.hpp"
#include "kernels/sparse/device_blocks.hpp"

namespace sheaf::blas {
namespace {

using std::to_string;

/// The lengths of a layout's arrays.
struct Lengths {
  Offset major;
  Offset minor;
  Offset values;
};

/// Throws Error unless the layout suits the sizes, and Index can count them.
Lengths lengths_of(const Layout& layout, const Sizes& sizes) {
  if (layout.base != 0 && layout.base != 1) reject("indices count from 0 or 1, not " + to_string(layout.base));
  if (std::min({sizes.rows, sizes.columns, sizes.entries}) < 0) reject("rows, columns and entries cannot be negative");
  for (const auto& [count, what] :
       {std::pair{sizes.rows, "rows"}, {sizes.columns, "columns"}, {sizes.entries, "entries"}}) {
    // Starts, and indices from 1, go one further.
    narrow(Offset{narrow(count, what)} + 1, what);
  }
  const Offset size = layout.format == Format::bsr ? layout.block_size : 1;
  if (size < 1 || sizes.rows % size != 0 || sizes.columns % size != 0) {
    reject("the block size " + to_string(size) + " does not divide a matrix of " + shape_of(sizes.rows, sizes.columns));
  }
  const Offset lines = layout.format == Format::csc ? sizes.columns : sizes.rows / size;
  return {layout.format == Format::coo ? sizes.entries : lines + 1, sizes.entries,
          sizes.entries * narrow(size * size, "numbers of a block")};
}

/// Lets kernels reach an array of the caller's, through a copy if they must.
template <class Void>
class Staged {
 public:
  Staged(Device& device, Place place, Void* given, std::size_t bytes) : given_(given) {
    if (given == nullptr || place == Place::device || device.shares_host_memory()) return;
    copy_ = {device, "sheaf::blas::staged", bytes};
    if constexpr (std::is_const_v<Void>) copy_.upload(static_cast<const char*>(given));
  }
  Staged(Device& device, Place place, IndexPointer<Void>& indices, Offset count)
      : Staged(device, place, indices.data, count * indices.bytes) {
    indices.data = data();
  }

  Void* data() const { return copy_.size() > 0 ? copy_.data() : given_; }
  void download() const { copy_.download(static_cast<char*>(given_)); }

 private:
  Void* given_;
  Array<char> copy_;
};

}  // namespace

Store::Store(Device& device, int parts)
    : device_(device.shared_from_this()),
      parts_(parts),
      formats_(on_backend(device, [&](auto tag) { return make_formats(tag, device, parts); })),
      forms_(on_backend(device, [&](auto tag) { return make_forms(tag, device, parts); })),
      kernels_(on_backend(device, [&](auto tag) { return make_row_kernels(tag, device, parts); })) {}

Store::Store(Device& device, int parts, const Layout& layout, const Sizes& sizes, Indices major, Indices minor,
             const Scalar* values, Fill fill)
    : Store(device, parts) {
  const Lengths lengths = lengths_of(layout, sizes);
  if (sizes.entries > 0 && (sizes.rows == 0 || sizes.columns == 0)) {
    reject("a matrix of " + shape_of(sizes.rows, sizes.columns) + " has no entries");
  }
  if (major.data == nullptr && (sizes.entries > 0 || lengths.major > 1)) reject("the major indices are null");
  if (minor.data == nullptr && sizes.entries > 0) reject("the minor indices are null");
  {
    const Staged<const void> majors(device, layout.place, major, lengths.major);
    const Staged<const void> minors(device, layout.place, minor, lengths.minor);
    rows_.map = formats_->read(layout, sizes, major, minor, fill);
  }
  rows_.values = allocate(rows_.map.pattern.view().entries);
  view_ = rows_.view();
  set_values(values, layout.place);
}

Store Store::adopt(DeviceCsr pattern, Array<Scalar> values) const {
  Store result(*device_, parts_);
  const Index entries = pattern.view().entries;
  result.rows_ = {{std::move(pattern), {entries, {}, {}}}, std::move(values)};
  result.view_ = result.rows_.view();
  return result;
}

Store Store::adopt_real(DeviceCsr real, Array<Scalar> values) const {
  return adopt(parts_ == 1 ? std::move(real) : forms_->complex_pattern(real), std::move(values));
}

Rows Store::write_out(const Recipe& recipe) const {
  Rows result{forms_->expand(view_, recipe), {}};
  result.values = allocate(result.view().entries);
  forms_->fill(result.map, recipe, view_.values, result.values.data());
  return result;
}

DeviceCsrView Store::as_real(const Recipe& recipe, int height, Rows& owner) const {
  if (!recipe.is_as_stored()) owner = write_out(recipe);
  const DeviceCsrView form = recipe.is_as_stored() ? view_ : owner.view();
  if (parts_ == 1) return form;
  owner = {{forms_->real_form(form, height), {}}, {}};
  return owner.map.pattern;
}

void Store::set_values(const Scalar* values, Place place) {
  const Sources& sources = rows_.map.sources;
  if (values == nullptr || sources.items.size() > 0 || sources.count != view_.entries) {
    const Staged<const void> given(*device_, place, values, sizeof(Scalar) * parts_ * sources.count);
    formats_->gather(sources, view_.entries, static_cast<const Scalar*>(given.data()), rows_.values.data());
  } else if (place == Place::host) {
    rows_.values.upload(values);
  } else if (view_.entries > 0) {
    device_->copy(rows_.values.data(), values, rows_.values.bytes());
  }
  ++version_;
}

void Store::set_value(Offset row, Offset column, Number value) {
  const bool is_inside = row >= 0 && row < view_.rows && column >= 0 && column < view_.columns;
  const Offset k = is_inside ? forms_->find(view_, Index(row), Index(column)) : -1;
  if (k < 0) reject("no entry is stored in row " + to_string(row) + " and column " + to_string(column));
  device_->transfer(rows_.values.data() + k * parts_, &value, sizeof(Scalar) * parts_);
  ++version_;
}

void Store::check_diagonal_array(const Scalar* diagonal) const {
  if (diagonal == nullptr && view_.rows > 0 && view_.columns > 0) reject("the diagonal's array is null");
}

void Store::update_diagonal(DiagonalUpdate update, Number alpha, const Scalar* diagonal) {
  if (update == DiagonalUpdate::set) check_diagonal_array(diagonal);
  if (!missing_diagonal_) missing_diagonal_ = forms_->find_missing_diagonal(view_);
  if (*missing_diagonal_ >= 0) {
    reject("row " + to_string(*missing_diagonal_) + " stores no diagonal entry; make the matrix with Fill::diagonal");
  }
  forms_->update_diagonal(view_, rows_.values.data(), update, alpha, diagonal);
  ++version_;
}

void Store::get_diagonal(Scalar* diagonal) const {
  check_diagonal_array(diagonal);
  forms_->get_diagonal(view_, diagonal);
}

Sizes Store::sizes(const Layout& layout) const {
  Sizes result{view_.rows, view_.columns, view_.entries};
  lengths_of(layout, result);
  if (layout.format == Format::bsr) result.entries = block_pattern(*device_, view_, layout.block_size).view().entries;
  return result;
}

void Store::export_to(const Layout& layout, MutableIndices major, MutableIndices minor, Scalar* values) const {
  const Lengths lengths = lengths_of(layout, sizes(layout));
  const Staged<void> majors(*device_, layout.place, major, lengths.major);
  const Staged<void> minors(*device_, layout.place, minor, lengths.minor);
  const Staged<void> numbers(*device_, layout.place, values, sizeof(Scalar) * parts_ * lengths.values);
  formats_->write(view_, layout, major, minor, static_cast<Scalar*>(numbers.data()));
  for (const auto* array : {&majors, &minors, &numbers}) array->download();
}

Store Store::copy(const Form& form) const {
  Rows written = write_out(recipe(form));
  return adopt(std::move(written.map.pattern), std::move(written.values));
}

void Store::check_device(const Store& other) const {
  if (device_ != other.device_) reject("the two matrices are on different devices");
}

Store Store::sum(Number alpha, const Form& form, Number beta, const Store& other, const Form& other_form) const {
  check_device(other);
  const Recipe left = recipe(form);
  const Recipe right = other.recipe(other_form);
  if (left.rows != right.rows || left.columns != right.columns) {
    reject("cannot add " + shape_of(left.rows, left.columns) + " and " + shape_of(right.rows, right.columns));
  }
  Rows a_owner;
  Rows b_owner;
  const DeviceCsrView a = as_real(left, 1, a_owner);
  const DeviceCsrView b = other.as_real(right, 1, b_owner);
  if (parts_ == 2) {
    for (const auto& [real, factor] : {std::pair{&a_owner.map.pattern, &alpha}, {&b_owner.map.pattern, &beta}}) {
      if (equals(*factor, 1)) continue;
      kernels_->combine(real->view().entries / 2,
                        {std::exchange(*factor, 1), real->view().values, 0, real->mutable_values()});
    }
  }
  SparseSum stages(*device_);
  Array<Scalar> values = allocate(stages.count(a, b) / parts_);
  stages.structure(a, b);
  stages.values(alpha.re, a, beta.re, b, values.data());
  return adopt_real(stages.release(), std::move(values));
}

Store Store::product(const Form& form, const Store& other, const Form& other_form) const {
  check_device(other);
  const Recipe left = recipe(form);
  const Recipe right = other.recipe(other_form);
  if (left.columns != right.rows) {
    reject("cannot multiply " + shape_of(left.rows, left.columns) + " by " + shape_of(right.rows, right.columns));
  }
  Rows a_owner;
  Rows b_owner;
  const Factors factors{{as_real(left, 1, a_owner), false, 1, parts_},
                        {other.as_real(right, 2, b_owner), false, parts_, parts_}};
  SparseProduct stages(*device_);
  stages.count(factors);
  Array<Scalar> values = allocate(stages.structure(factors).entries / parts_);
  if (values.size() > 0) stages.values(factors, values.data());
  return adopt_real(stages.release(), std::move(values));
}

}  // namespace sheaf::blas
