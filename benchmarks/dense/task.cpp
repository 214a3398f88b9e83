#include "benchmarks/dense/task.hpp"

#include <algorithm>
#include <charconv>

#include "kernels/backend/error.hpp"

namespace sheaf::bench {
namespace {

constexpr NumberType types[] = {{"float", 's', 4, false},
                                {"double", 'd', 8, false},
                                {"complex_float", 'c', 8, true},
                                {"complex_double", 'z', 16, true}};

using enum Columns;
using enum Factoring;
constexpr WorkTraits works[] = {
    {"lu", timed, none, false, none, 2.0 / 3, -0.5, 2},
    {"lu_nopivot", timed, none, false, none, 2.0 / 3, -0.5, 2},
    {"solve", beforehand, one, true, none, 0, 2, 1},
    {"inverse", beforehand, none, false, all, 4.0 / 3, -1, 2},
    {"cholesky", timed, none, false, none, 1.0 / 3, 0.5, 1},
    {"qr", timed, none, false, one, 4.0 / 3, 2, 2},
    {"qr_solve", beforehand, one, true, one, 0, 3, 1},
    {"gemm", never, all, false, all, 2, 0, 3},
    {"gemv", never, one, false, one, 0, 2, 1},
    {"syrk", never, none, false, all, 1, 1, 1.5},
    {"trsm", never, all, true, none, 1, 0, 2.5},
    {"pack", never, none, false, all, 0, 0, 2},
    {"unpack", never, none, false, all, 0, 0, 2},
    {"band_factor", timed, none, false, none, 0, 0, 0},
    {"band_solve", beforehand, one, true, none, 0, 0, 0},
    {"band", timed, one, true, none, 0, 0, 0},
};

std::size_t place_in(const auto& list, std::string_view name, const std::string& what) {
  std::string names;
  for (std::size_t place = 0; place < std::size(list); ++place) {
    if (list[place].name == name) return place;
    names += (place == 0 ? "" : ", ") + std::string(list[place].name);
  }
  throw Error(Error::Cause::bad_input, "there is no " + what + " called '" + std::string(name) + "'; choose " + names);
}

}  // namespace

NumberType NumberType::called(std::string_view name) { return types[place_in(types, name, "type")]; }
Work work_called(std::string_view name) { return static_cast<Work>(place_in(works, name, "dense work")); }

const WorkTraits& Task::traits() const { return works[static_cast<int>(work)]; }

Offset Task::count_for(Offset entries) const { return std::clamp<Offset>(entries / member_entries(), 1, 1000000); }

double Task::flops() const {
  const double n = size;
  double flops = (traits().cubic_flops * n + traits().square_flops) * n * n;
  if (is_band() && traits().factoring == timed) flops += 2 * n * bands.lower * bands.upper;
  if (is_band() && traits().solves) flops += 2 * n * bands.storage_rows();
  return flops * double(count) * (type.is_complex ? 4 : 1);
}

double Task::bytes() const {
  double rows = is_band() ? bands.storage_rows() : traits().square_entries * size;
  if (is_band() && traits().factoring == timed) rows += bands.lower + bands.upper + 1;
  if (traits().b == one) rows += traits().solves ? 2 : 1;
  if (traits().c == one) rows += 1;
  return (rows * type.bytes + (has_pivots() ? sizeof(Index) : 0)) * size * double(count);
}

int whole_number(std::string_view text, int least, int most, std::string_view what) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < least || number > most) {
    throw Error(Error::Cause::bad_input, std::string(what) + " from " + std::to_string(least) + " to " +
                                             std::to_string(most) + ", not '" + std::string(text) + "'");
  }
  return number;
}

std::string take_until(std::string& text, char separator) {
  const std::size_t end = text.find(separator);
  std::string head = text.substr(0, end);
  text.erase(0, end == std::string::npos ? end : end + 1);
  return head;
}

}  // namespace sheaf::bench
