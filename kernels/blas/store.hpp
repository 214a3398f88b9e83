// A handle's entries as sorted rows: how they come in, change, go out, and make new matrices.
#pragma once

#include <optional>

#include "kernels/blas/formats.hpp"
#include "kernels/blas/forms.hpp"
#include "kernels/blas/row_kernels.hpp"

namespace sheaf::blas {

/// Sorted rows with their values.
struct Rows {
  Mapped map;
  Array<Scalar> values;

  DeviceCsrView view() const { return with_values(map.pattern, values.data()); }
  std::size_t bytes() const { return map.bytes() + values.bytes(); }
};

/// Its calls are those of Matrix.
class Store {
 public:
  Store(Device& device, int parts, const Layout& layout, const Sizes& sizes, Indices major, Indices minor,
        const Scalar* values, Fill fill);

  Device& device() const { return *device_; }
  int parts() const { return parts_; }
  Forms& forms() const { return *forms_; }
  RowKernels& kernels() const { return *kernels_; }
  const DeviceCsrView& view() const { return view_; }
  std::size_t bytes() const { return rows_.bytes(); }
  /// Rises with each change of values.
  Offset version() const { return version_; }

  Recipe recipe(const Form& form) const { return recipe_of(form, view_, parts_); }
  /// Room for so many values.
  Array<Scalar> allocate(Offset count) const { return {*device_, "sheaf::blas::values", std::size_t(count) * parts_}; }
  /// With the map that brings it new values.
  Rows write_out(const Recipe& recipe) const;

  void set_values(const Scalar* values, Place place);
  void set_value(Offset row, Offset column, Number value);
  void update_diagonal(DiagonalUpdate update, Number alpha, const Scalar* diagonal);
  void get_diagonal(Scalar* diagonal) const;

  Sizes sizes(const Layout& layout) const;
  void export_to(const Layout& layout, MutableIndices major, MutableIndices minor, Scalar* values) const;

  Store copy(const Form& form) const;
  Store sum(Number alpha, const Form& form, Number beta, const Store& other, const Form& other_form) const;
  Store product(const Form& form, const Store& other, const Form& other_form) const;

 private:
  Store(Device& device, int parts);
  /// A new matrix like this one.
  Store adopt(DeviceCsr pattern, Array<Scalar> values) const;
  /// The same, from a real result or a real form of height 1.
  Store adopt_real(DeviceCsr real, Array<Scalar> values) const;
  /// The form as a real matrix, or its real form of this height. `owner` gets whatever had to be made.
  DeviceCsrView as_real(const Recipe& recipe, int height, Rows& owner) const;
  void check_device(const Store& other) const;
  void check_diagonal_array(const Scalar* diagonal) const;

  std::shared_ptr<Device> device_;
  int parts_;
  std::unique_ptr<Formats> formats_;
  std::unique_ptr<Forms> forms_;
  std::unique_ptr<RowKernels> kernels_;
  Rows rows_;
  DeviceCsrView view_;
  Offset version_ = 0;
  std::optional<Index> missing_diagonal_;
};

}  // namespace sheaf::blas
