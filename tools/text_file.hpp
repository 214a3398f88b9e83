// Reads a text file as lines of blank-separated fields, and reports faults by file and line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend/excerpt.hpp"

namespace sheaf::io {

// Opens a file to read its bytes, or throws InputError with the system's reason.
std::ifstream open_for_reading(const std::filesystem::path& path);

// Lines end in LF, CRLF or CR. A UTF-8 byte-order mark is skipped. Every fault throws InputError.
class TextFile {
 public:
  explicit TextFile(const std::filesystem::path& path);

  // Moves to the next line that is not blank. Returns false at the end of the file.
  bool next_line();

  // Like next_line(), but drops comments, which run from a field that starts with % or # to the end of the line.
  bool next_data_line();

  // The current line's fields. They last until the next move.
  const std::vector<std::string_view>& fields() const { return fields_; }

  // Accepts C's and Fortran's spellings (1e-3, 1D-3, 0.1-100), infinity and NaN.
  double number(std::string_view field) const;

  // Accepts any spelling of a whole number from 0 to 2^53. `role` names the field in a message.
  std::int64_t whole_number(std::string_view field, const char* role) const;

  [[noreturn]] void fail(const std::string& cause) const;

 private:
  bool read_line();
  void check_first_bytes();

  std::filesystem::path path_;
  std::ifstream stream_;
  std::string line_;
  std::vector<std::string_view> fields_;
  std::int64_t line_number_ = 0;
};

}  // namespace sheaf::io
