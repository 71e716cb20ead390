#pragma once

#include <cstdint>
#include <string_view>

namespace graphc {

enum class Device : uint8_t { kCuda, kHost };

inline std::string_view to_string(Device device) {
  return device == Device::kCuda ? "cuda" : "host";
}

}  // namespace graphc
