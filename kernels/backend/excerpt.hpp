// Quotes a user's text in a message.
#pragma once

#include <string>
#include <string_view>

namespace sheaf {

/// The start of the text in quotes, with unprintable bytes escaped.
inline std::string excerpt(std::string_view text, std::size_t longest = 40) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown = "'";
  for (const unsigned char byte : text.substr(0, longest)) {
    if (byte >= ' ' && byte <= '~') {
      shown += static_cast<char>(byte);
    } else {
      shown += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

}  // namespace sheaf
