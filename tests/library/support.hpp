// The device under test, and plain serial references.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "benchmarks/problems.hpp"
#include "kernels/backend/array.hpp"
#include "kernels/backend/error.hpp"
#include "mpi/communicator.hpp"

namespace sheaf::test {

using Values = std::vector<Scalar>;
using problems::random_vector;

/// Chosen on the command line.
Device& device();
const Communicator& world();
/// The emulated GPU is a thousand times slower than any other device.
inline bool is_slow() { return device().properties().name == "emulated GPU"; }

inline Array<Scalar> on_device(const Values& values) { return {device(), "test", values}; }

Csr from_dense(const std::vector<Values>& rows);
/// Each row has length(row) random columns, in any order and maybe repeated.
Csr random_matrix(Index rows, Index columns, const std::function<Index(Index)>& length, std::mt19937& random);
/// Strictly diagonally dominant, with a chain through all rows and about `per_row` entries in each.
Csr dominant_matrix(Index rows, Index per_row, bool symmetric, std::uint32_t pattern_seed, std::uint32_t value_seed);
/// Row and column i become order[i].
Csr permuted(const Csr& matrix, const std::vector<Index>& order);

/// In long double.
Values reference_product(const CsrView& matrix, const Values& x, bool transposed = false);

testing::AssertionResult are_close(const Values& actual, const Values& expected, Scalar tolerance = 1e-13);

/// The message of the Error that `work` throws, or "".
std::string error_of(const std::function<void()>& work);

/// This rank's first and end row when `rows` are split unevenly, by `seed`; some ranks may get none.
std::pair<Index, Index> own_range(Index rows, std::uint32_t seed);

/// The rows of each connected component, by a plain search; each list starts with its lowest.
std::vector<std::vector<Index>> search_members(const CsrView& matrix);

/// Every rank's words, or items, in rank order.
std::vector<Offset> gather_words(std::span<const Offset> own);
template <class T>
std::vector<T> gather_all(const std::vector<T>& own) {
  constexpr std::size_t words = sizeof(T) / sizeof(Offset);
  std::vector<Offset> flat;
  for (const T& item : own) {
    for (const Offset word : std::bit_cast<std::array<Offset, words>>(item)) flat.push_back(word);
  }
  flat = gather_words(flat);
  std::vector<T> all;
  for (auto at = flat.begin(); at != flat.end(); at += words) {
    std::array<Offset, words> item{};
    std::copy_n(at, words, item.begin());
    all.push_back(std::bit_cast<T>(item));
  }
  return all;
}

}  // namespace sheaf::test
