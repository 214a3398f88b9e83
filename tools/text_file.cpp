#include "tools/text_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tools/matrix.hpp"

namespace sheaf::io {
namespace {

// The first bytes of files that are often mistaken for plain text, and what to do about each.
constexpr std::array<std::pair<std::string_view, const char*>, 8> signatures{{
    {"\3757zXZ", "the file is compressed; decompress it first (xz -dk FILE, or tar -xf FILE for a .tar.xz)"},
    {"\x1f\x8b", "the file is compressed; decompress it first (gzip -dk FILE, or tar -xf FILE for a .tar.gz)"},
    {"BZh", "the file is compressed; decompress it first (bzip2 -dk FILE, or tar -xf FILE for a .tar.bz2)"},
    {"\x28\xb5\x2f\xfd", "the file is compressed; decompress it first (zstd -d FILE)"},
    {"PK\x03\x04", "the file is a zip archive; decompress it first (unzip FILE)"},
    {"\xff\xfe", "the file is UTF-16 or UTF-32 text; save it as UTF-8 or ASCII"},
    {"\xfe\xff", "the file is UTF-16 text; save it as UTF-8 or ASCII"},
    {"MATLAB", "the file is a MAT-file; save the matrix as Matrix Market"},
}};

bool is_blank(char letter) { return letter == ' ' || letter == '\t' || letter == '\f' || letter == '\v'; }

// Fortran writes D or Q for the exponent's letter, and no letter at all before an exponent of three digits.
std::string with_c_exponent(std::string_view field) {
  std::string text(field);
  if (const auto letter = text.find_first_of("dDqQ"); letter != std::string::npos) {
    text[letter] = 'e';
  } else if (const auto sign = text.find_last_of("+-"); sign != std::string::npos && sign + 4 == text.size() &&
                                                        text.find('.') < sign && text.find_first_of("eE") > sign) {
    text.insert(sign, 1, 'e');
  }
  return text;
}

}  // namespace

std::ifstream open_for_reading(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw InputError(path.string() + ": " + std::strerror(errno));
  if (std::filesystem::is_directory(path)) throw InputError(path.string() + ": is a folder, where a file is needed");
  return stream;
}

TextFile::TextFile(const std::filesystem::path& path) : path_(path), stream_(open_for_reading(path)) {}

bool TextFile::read_line() {
  constexpr int end = std::char_traits<char>::eof();
  std::streambuf& bytes = *stream_.rdbuf();
  if (bytes.sgetc() == end) return false;
  ++line_number_;
  line_.clear();
  int byte = bytes.sbumpc();
  for (; byte != end && byte != '\n' && byte != '\r' && byte != '\0'; byte = bytes.sbumpc()) {
    line_.push_back(static_cast<char>(byte));
  }
  if (byte == '\r' && bytes.sgetc() == '\n') bytes.sbumpc();
  if (line_number_ == 1) check_first_bytes();
  constexpr std::string_view no_break_space = "\xc2\xa0";
  for (auto at = line_.find(no_break_space); at != std::string::npos; at = line_.find(no_break_space, at)) {
    line_[at] = line_[at + 1] = ' ';
  }
  if (byte == '\0') fail("found a zero byte: the file is binary, an archive or UTF-16, not plain text");
  return true;
}

void TextFile::check_first_bytes() {
  for (const auto& [signature, advice] : signatures) {
    if (line_.starts_with(signature)) fail(advice);
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (line_.starts_with(byte_order_mark)) line_.erase(0, byte_order_mark.size());
}

bool TextFile::next_line() {
  fields_.clear();
  while (fields_.empty() && read_line()) {
    for (auto last = line_.begin();;) {
      const auto first = std::find_if_not(last, line_.end(), is_blank);
      if (first == line_.end()) break;
      last = std::find_if(first, line_.end(), is_blank);
      fields_.emplace_back(first, last);
    }
  }
  return !fields_.empty();
}

bool TextFile::next_data_line() {
  const auto starts_comment = [](std::string_view field) { return field.front() == '%' || field.front() == '#'; };
  while (next_line()) {
    fields_.erase(std::find_if(fields_.begin(), fields_.end(), starts_comment), fields_.end());
    if (!fields_.empty()) return true;
  }
  return false;
}

double TextFile::number(std::string_view field) const {
  double value = 0;
  const auto [stop, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error == std::errc() && stop == field.data() + field.size()) return value;

  // The rarer spellings: a leading plus, Fortran's exponents, and values that underflow to zero.
  const std::string text = with_c_exponent(field);
  char* parsed_to = nullptr;
  errno = 0;
  value = std::strtod(text.c_str(), &parsed_to);
  if (*parsed_to != '\0') {
    const bool has_comma = text.find_first_of(",;") != std::string::npos;
    fail(excerpt(field) + " is not a number" + (has_comma ? "; use a decimal point, and blanks between fields" : ""));
  }
  if (errno == ERANGE && std::isinf(value)) fail(excerpt(field) + " is too large for double precision");
  return value;
}

std::int64_t TextFile::whole_number(std::string_view field, const char* role) const {
  std::uint32_t small = 0;
  const auto [stop, error] = std::from_chars(field.data(), field.data() + field.size(), small);
  if (error == std::errc() && stop == field.data() + field.size()) return small;

  const double value = number(field);
  const std::string subject = std::string("the ") + role + " " + excerpt(field);
  if (value != std::floor(value)) fail(subject + " is not a whole number");
  if (value < 0) fail(subject + " is negative");
  if (value > 0x1p53) fail(subject + " is too large");
  return static_cast<std::int64_t>(value);
}

void TextFile::fail(const std::string& cause) const {
  throw InputError(path_.string() + ":" + std::to_string(std::max<std::int64_t>(line_number_, 1)) + ": " + cause);
}

}  // namespace sheaf::io
