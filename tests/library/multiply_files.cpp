// sheaf-multiply-files FOLDER PRODUCT...: multiplies the folder's Matrix Market files, for comparing with SciPy.
//
// A product is names joined by '*', each with a final ' if it is transposed. Rank R writes its rows of the Nth product
// to FOLDER/N.R as records of a 32-bit row, a 32-bit column and a double.
#include <deque>
#include <fstream>
#include <sstream>

#include "benchmarks/problems.hpp"
#include "mpi/distributed_product.hpp"
#include "tools/matrix_market.hpp"

namespace {

using namespace sheaf;

std::pair<Index, Index> own_share(const Communicator& ranks, Offset size) {
  return {size * ranks.rank() / ranks.size(), size * (ranks.rank() + 1) / ranks.size()};
}

RowBlock read_share(const Communicator& ranks, const std::filesystem::path& path) {
  io::Matrix read = io::read_matrix(path);
  const Csr whole{read.columns, std::move(read.row_starts), std::move(read.column_indices), std::move(read.values)};
  const auto [first_row, end_row] = own_share(ranks, read.rows);
  const auto [first_column, end_column] = own_share(ranks, read.columns);
  return split_rows(problems::rows_of(whole, first_row, end_row), first_column, end_column - first_column);
}

void write_share(const Communicator& ranks, const RowBlock& block, const std::filesystem::path& path) {
  const auto first_row = static_cast<Index>(ranks.sum_before(block.owned.rows()));
  const auto first_column = static_cast<Index>(ranks.sum_before(block.owned.columns));
  std::vector<io::Entry> entries;
  for (Index row = 0; row < block.owned.rows(); ++row) {
    Index ghost = block.remote.row_starts[row];
    const auto add_ghosts_before = [&](Offset end) {
      for (; ghost < block.remote.row_starts[row + 1]; ++ghost) {
        const Offset column = block.ghosts[block.remote.column_indices[ghost]];
        if (column >= end) return;
        entries.push_back({first_row + row, static_cast<Index>(column), block.remote.values[ghost]});
      }
    };
    add_ghosts_before(first_column);
    for (Index k = block.owned.row_starts[row]; k < block.owned.row_starts[row + 1]; ++k)
      entries.push_back({first_row + row, first_column + block.owned.column_indices[k], block.owned.values[k]});
    add_ghosts_before(INT32_MAX);
  }
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(entries.data()), std::ssize(entries) * Offset{sizeof(io::Entry)});
}

void multiply_all(const std::filesystem::path& folder, std::span<char*> products) {
  const Communicator ranks(MPI_COMM_WORLD);
  const auto device = open_device({DeviceKind::automatic, ranks.rank(), ranks.size()});
  for (int number = 0; const char* text : products) {
    std::deque<RowBlock> on_host;
    std::deque<DeviceRowBlock> on_device;
    DistributedFactors factors;
    std::istringstream names(text);
    for (std::string name; std::getline(names, name, '*');) {
      const bool is_transposed = name.ends_with('\'');
      if (is_transposed) name.pop_back();
      on_host.push_back(read_share(ranks, folder / (name + ".mtx")));
      factors.push_back({on_device.emplace_back(to_device(*device, on_host.back())), is_transposed});
    }
    DistributedProduct product(*device, ranks);
    write_share(ranks, to_host(*device, product.multiply(factors)),
                folder / (std::to_string(number++) + "." + std::to_string(ranks.rank())));
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc > 2) multiply_all(argv[1], {argv + 2, argv + argc});
  stop_kokkos();
  MPI_Finalize();
}
