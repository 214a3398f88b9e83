// Prints what the readers make of a Matrix Market file, so that the tests can compare it with SciPy's reading.
#include <cstdio>
#include <string_view>

#include "tools/matrix_market.hpp"

namespace {

void print_line(const auto& numbers) {
  for (const double number : numbers) std::printf("%.17g ", number);
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw sheaf::io::InputError("usage: sheaf-print-matrix matrix|vector FILE");
  if (std::string_view(argv[1]) == "vector") {
    print_line(sheaf::io::read_vector(argv[2]));
    return 0;
  }
  const sheaf::io::Matrix matrix = sheaf::io::read_matrix(argv[2]);
  std::printf("%d %d\n", matrix.rows, matrix.columns);
  print_line(matrix.row_starts);
  print_line(matrix.column_indices);
  print_line(matrix.values);
  return 0;
} catch (const sheaf::io::InputError& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
