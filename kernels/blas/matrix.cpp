#include "kernels/blas/matrix.hpp"

#include "kernels/blas/executor.hpp"

namespace sheaf::blas {
namespace {

Number number(std::complex<Scalar> value) { return {value.real(), value.imag()}; }

template <class T>
auto* scalars(T* values) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Scalar, Scalar>*>(values);
}

template <class T>
Operands operands(T alpha, const T* x, T beta, T* y) {
  return {number(alpha), scalars(x), number(beta), scalars(y)};
}

}  // namespace

template <class T>
struct Matrix<T>::State {
  explicit State(Store entries) : store(std::move(entries)) {}

  Store store;
  Executor executor{store};
};

template <class T>
Matrix<T>::Matrix(Device& device, const Layout& layout, const Sizes& sizes, Indices major, Indices minor,
                  const T* values, Fill fill)
    : Matrix(std::make_unique<State>(
          Store(device, dense::is_complex<T> ? 2 : 1, layout, sizes, major, minor, scalars(values), fill))) {}
template <class T>
Matrix<T>::Matrix(std::unique_ptr<State> state) : state_(std::move(state)) {}
template <class T>
Matrix<T>::Matrix(Matrix&&) noexcept = default;
template <class T>
Matrix<T>& Matrix<T>::operator=(Matrix&&) noexcept = default;
template <class T>
Matrix<T>::~Matrix() = default;

template <class T>
const DeviceCsrView& Matrix<T>::csr() const {
  return state_->store.view();
}

template <class T>
void Matrix<T>::expect(Operation operation, const Form& form, Offset calls) {
  state_->executor.expect(operation, form, calls);
}

template <class T>
void Matrix<T>::limit_memory(std::size_t bytes) {
  state_->executor.limit_memory(bytes);
}

template <class T>
void Matrix<T>::optimize() {
  state_->executor.optimize();
}

template <class T>
Method Matrix<T>::method(Operation operation, const Form& form) const {
  return state_->executor.method(operation, form);
}

template <class T>
Bytes Matrix<T>::bytes() const {
  return state_->executor.bytes();
}

template <class T>
void Matrix<T>::multiply(const Form& form, T alpha, const T* x, T beta, T* y, const DenseLayout& dense) const {
  state_->executor.multiply(form, operands(alpha, x, beta, y), dense);
}

template <class T>
T Matrix<T>::multiply_dot(const Form& form, T alpha, const T* x, T beta, T* y, const T* w) const {
  const Number dot = state_->executor.multiply_dot(form, operands(alpha, x, beta, y), scalars(w));
  if constexpr (dense::is_complex<T>) {
    return {dot.re, dot.im};
  } else {
    return dot.re;
  }
}

template <class T>
void Matrix<T>::solve(const Form& form, T alpha, const T* b, T* x, const DenseLayout& dense) const {
  state_->executor.solve(form, operands(alpha, b, T(0), x), dense);
}

template <class T>
void Matrix<T>::set_values(const T* values, Place place) {
  state_->store.set_values(scalars(values), place);
}

template <class T>
void Matrix<T>::set_value(Offset row, Offset column, T value) {
  state_->store.set_value(row, column, number(value));
}

template <class T>
void Matrix<T>::set_diagonal(const T* diagonal) {
  state_->store.update_diagonal(DiagonalUpdate::set, 1, scalars(diagonal));
}

template <class T>
void Matrix<T>::add_to_diagonal(T alpha, const T* diagonal) {
  state_->store.update_diagonal(DiagonalUpdate::add, number(alpha), scalars(diagonal));
}

template <class T>
void Matrix<T>::get_diagonal(T* diagonal) const {
  state_->store.get_diagonal(scalars(diagonal));
}

template <class T>
Sizes Matrix<T>::sizes(const Layout& layout) const {
  return state_->store.sizes(layout);
}

template <class T>
void Matrix<T>::export_to(const Layout& layout, MutableIndices major, MutableIndices minor, T* values) const {
  state_->store.export_to(layout, major, minor, scalars(values));
}

template <class T>
Matrix<T> Matrix<T>::copy(const Form& form) const {
  return Matrix(std::make_unique<State>(state_->store.copy(form)));
}

template <class T>
Matrix<T> Matrix<T>::sum(T alpha, const Matrix& a, const Form& a_form, T beta, const Matrix& b, const Form& b_form) {
  return Matrix(
      std::make_unique<State>(a.state_->store.sum(number(alpha), a_form, number(beta), b.state_->store, b_form)));
}

template <class T>
Matrix<T> Matrix<T>::product(const Matrix& a, const Form& a_form, const Matrix& b, const Form& b_form) {
  return Matrix(std::make_unique<State>(a.state_->store.product(a_form, b.state_->store, b_form)));
}

template class Matrix<Scalar>;
template class Matrix<std::complex<Scalar>>;

}  // namespace sheaf::blas
