// libFuzzer's entry point. The environment variable READER names the reader; tests/README.md has the commands.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/readers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const char* const name = std::getenv("READER");
  static const sheaf::fuzz::Reader reader = sheaf::fuzz::reader_called(name != nullptr ? name : "");
  reader.check(std::string(bytes, bytes + size));
  return 0;
}
