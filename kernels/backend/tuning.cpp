#include "kernels/backend/tuning.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <sstream>
#include <vector>

#include "kernels/backend/error.hpp"
#include "kernels/backend/excerpt.hpp"

namespace sheaf {
namespace {

constexpr std::array<std::string_view, 13> kernels{"copy",     "gemm",   "solve",       "trsm", "lu",
                                                   "cholesky", "qr",     "qr_solve",    "band", "band_solve",
                                                   "expand",   "sparse", "sparse_solve"};
constexpr std::array<std::string_view, 4> types{"float", "double", "complex_float", "complex_double"};
constexpr std::streamsize most_bytes = 1 << 20;

int place_in(const auto& names, std::string_view name, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) reject("there is no " + std::string(what) + " called " + excerpt(name));
  return static_cast<int>(found - names.begin());
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

bool is_thread_count(int count) {
  return count >= 1 && count <= Tuning::most_threads && std::has_single_bit(unsigned(count));
}

/// Without a byte-order mark, and with LF for each CRLF or CR.
std::string plain_lines(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string plain;
  char last = 0;
  for (const char byte : text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0)) {
    if (byte != '\n' || last != '\r') plain += byte == '\r' ? '\n' : byte;
    last = byte;
  }
  return plain;
}

}  // namespace

Tuning Tuning::parse(const std::string& text, const std::string& source) {
  std::istringstream lines(plain_lines(text));
  Tuning table;
  bool has_format = false;
  int number = 0;
  try {
    for (std::string line; std::getline(lines, line);) {
      ++number;
      if (line.find('\0') != std::string::npos) reject("the file is binary or UTF-16; save it as UTF-8 or ASCII");
      std::istringstream words(line.substr(0, line.find('#')));
      std::string first;
      std::string word;
      if (!(words >> first)) continue;
      first = lower_case(first);
      if (!has_format) {
        has_format = first == "format" && words >> word && word == "1" && !(words >> word);
        if (!has_format) reject("a tuning table starts with 'format 1', not " + excerpt(line));
      } else if (table.model_.empty()) {
        while (words >> word) table.model_ += (table.model_.empty() ? "" : " ") + word;
        if (first != "device" || table.model_.empty())
          reject("'device' and its model must follow the format, not " + excerpt(line));
      } else {
        int limit = 0;
        std::optional<Launch> launch;
        words >> word >> limit >> std::ws;
        std::string rest;
        if (std::isalpha(words.peek()) != 0) {
          words >> rest;
        } else if (Launch given; words >> given.lanes >> given.threads >> given.panel) {
          launch = given;
        }
        if ((!launch && lower_case(rest) != "default") || words >> rest) {
          reject(
              "a row is a kernel, a type and four whole numbers: size, lanes, threads and panel; "
              "'default' may replace the last three; found " +
              excerpt(line));
        }
        const std::size_t before = table.rows_.size();
        table.set_row(first, lower_case(word), limit, launch);
        if (table.rows_.size() == before) reject("an earlier row has the same kernel, type and size");
      }
    }
    if (table.model_.empty()) reject("the table ends before it names its device");
  } catch (const Error& error) {
    reject(source + ":" + std::to_string(std::max(number, 1)) + ": " + error.what());
  }
  return table;
}

Tuning Tuning::load(const std::string& path, const std::string& model) {
  std::ifstream file(path, std::ios::binary);
  std::string text(most_bytes, '\0');
  if (file.read(text.data(), most_bytes)) reject(path + ": a tuning table must be under 1 MiB");
  if (!file.eof()) reject(path + ": the tuning table cannot be read");
  text.resize(file.gcount());
  Tuning table = parse(text, path);
  if (lower_case(table.model_) != lower_case(model)) {
    reject(path + ": the table is for " + excerpt(table.model_, 100) + ", but the device is '" + model + "'");
  }
  return table;
}

Tuning Tuning::shipped(const std::string& model) {
  const std::vector<std::pair<std::string, std::string>> files{
#include "shipped_tuning.inc"
  };
  for (const auto& [name, text] : files) {
    if (Tuning table = parse(text, name); lower_case(table.model_) == lower_case(model)) return table;
  }
  return Tuning(model);
}

std::optional<Launch> Tuning::find(std::string_view kernel, std::string_view type, int size) const {
  const std::tuple key{place_in(kernels, kernel, "kernel"), place_in(types, type, "type"), size};
  const auto row = rows_.lower_bound(key);
  if (row == rows_.end() || get<0>(row->first) != get<0>(key) || get<1>(row->first) != get<1>(key)) return {};
  return row->second;
}

void Tuning::set(std::string_view kernel, std::string_view type, int size_limit, const Launch& launch) {
  set_row(kernel, type, size_limit, launch);
}

void Tuning::set_range(std::string_view kernel, std::string_view type, int lowest, int size_limit,
                       const std::optional<Launch>& launch) {
  if (lowest > 0) set_row(kernel, type, lowest - 1, find(kernel, type, lowest - 1));
  const auto row_from = [&](int size) {
    return rows_.lower_bound({place_in(kernels, kernel, "kernel"), place_in(types, type, "type"), size});
  };
  rows_.erase(row_from(std::min(lowest, size_limit)), row_from(size_limit));
  set_row(kernel, type, size_limit, launch);
}

void Tuning::set_row(std::string_view kernel, std::string_view type, int size_limit,
                     const std::optional<Launch>& launch) {
  const auto [lanes, threads, panel] = launch.value_or(Launch{});
  if (size_limit < 0 || !is_thread_count(lanes) || !is_thread_count(threads) || panel < 0 || panel > 1024) {
    reject("lanes and threads must be powers of two up to 512, panel from 0 to 1024, and size not negative");
  }
  rows_[{place_in(kernels, kernel, "kernel"), place_in(types, type, "type"), size_limit}] = launch;
}

std::string Tuning::text() const {
  std::ostringstream text;
  text << "format 1\ndevice " << model_ << "\n# kernel type size lanes threads panel\n";
  for (const auto& [key, launch] : rows_) {
    const auto [kernel, type, limit] = key;
    text << kernels[kernel] << ' ' << types[type] << ' ' << limit << ' ';
    if (launch) text << launch->lanes << ' ' << launch->threads << ' ' << launch->panel;
    text << (launch ? "\n" : "default\n");
  }
  return text.str();
}

}  // namespace sheaf
