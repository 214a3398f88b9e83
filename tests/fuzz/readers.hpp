// What must hold for each file reader, whatever bytes it is given.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sheaf::fuzz {

struct Reader {
  std::string_view name;
  /// Returns whether the reader accepted the bytes. Throws if a property fails.
  bool (*check)(const std::string& bytes);
  /// Valid inputs to start from.
  std::vector<std::string> samples;
};

/// Throws, listing the names, if there is no such reader.
Reader reader_called(std::string_view name);

}  // namespace sheaf::fuzz
