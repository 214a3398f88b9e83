// sheaf-blas-example FILE STEPS: the norm of a Hermitian matrix by the power method, through the sparse BLAS. The file
// is Matrix Market's "coordinate complex hermitian": the lower triangle, counted from 1.
#include <cstdio>
#include <fstream>
#include <limits>
#include <string>

#include "kernels/backend/error.hpp"
#include "kernels/blas/matrix.hpp"

namespace blas = sheaf::blas;
using Complex = std::complex<double>;

namespace {

struct Triplets {
  blas::Sizes sizes;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  std::vector<Complex> values;
};

Triplets read(const std::string& path) {
  std::ifstream file(path);
  while (file.peek() == '%') file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  Triplets coo;
  file >> coo.sizes.rows >> coo.sizes.columns >> coo.sizes.entries;
  for (std::int64_t k = 0; file && k < coo.sizes.entries; ++k) {
    double real = 0;
    double imaginary = 0;
    file >> coo.rows.emplace_back() >> coo.columns.emplace_back() >> real >> imaginary;
    coo.values.emplace_back(real, imaginary);
  }
  if (!file) sheaf::reject("cannot read " + path);
  return coo;
}

double estimate_norm(sheaf::Device& device, const Triplets& coo, int steps) {
  blas::Matrix<Complex> a(device, {.format = blas::Format::coo, .base = 1}, coo.sizes, coo.rows.data(),
                          coo.columns.data(), coo.values.data());
  const blas::Form form{.structure = blas::Structure::hermitian, .side = blas::Triangle::lower};
  a.expect(blas::Operation::vector_product, form, steps);
  a.optimize();

  sheaf::Array<Complex> x(device, "x", std::vector<Complex>(a.rows(), 1));
  sheaf::Array<Complex> y(device, "y", a.rows());
  double norm = std::sqrt(a.rows());
  for (int step = 0; step < steps && norm > 0; ++step) {
    // y = A x / |x|, and y . y
    norm = std::sqrt(a.multiply_dot(form, 1 / norm, x.data(), 0, y.data(), y.data()).real());
    std::swap(x, y);
  }
  return norm;
}

}  // namespace

int main(int argc, char** argv) {
  int status = 0;
  try {
    if (argc != 3) sheaf::reject("usage: sheaf-blas-example FILE STEPS");
    std::printf("norm %.15g\n", estimate_norm(*sheaf::open_device(), read(argv[1]), std::stoi(argv[2])));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  sheaf::stop_kokkos();
  return status;
}
