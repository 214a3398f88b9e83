// The name of a composed function, put together without the heap.
#pragma once

#include <array>
#include <string_view>

namespace sheaf::plugin {

class FunctionName {
 public:
  /// Cut at the length that PETSc gives such names itself.
  FunctionName(std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) size_ += part.copy(&text_[size_], text_.size() - 1 - size_);
  }

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 256> text_{};
  std::size_t size_ = 0;
};

}  // namespace sheaf::plugin
