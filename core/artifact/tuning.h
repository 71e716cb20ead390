// What `graphc tune` found for one kind of GPU: kernels that stand in for the artifact's own at the
// sizes where they were timed. It lives in a folder of its own, and changes nothing outside it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/dtype.h"

namespace graphc::tuning {

inline constexpr std::string_view kFolder = "tuned";
inline constexpr std::string_view kChoicesFile = "choices.json";

// result[m, n] = a[m, k] b[k, n] + bias[n], which a library can do. The result is row-major, in
// the kernel's last parameter.
struct PlainMatmul {
  struct Matrix {
    int parameter = 0;
    bool transposed = false;  // stored column-major
    int64_t pitch = 0;        // elements from one stored row to the next

    bool operator==(const Matrix&) const = default;
  };

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix a;
  Matrix b;
  int bias = -1;  // a parameter of the result's type, or none
  DType operand_type = DType::kF32;
  DType result_type = DType::kF32;
  bool tf32 = false;

  bool operator==(const PlainMatmul&) const = default;
};

using Sizes = std::map<std::string, int64_t>;  // by symbol

struct Choice {
  std::string kernel;  // the artifact's own
  std::string stamp;   // the checksum of that kernel's PTX
  Sizes sizes;
  // One of the two: a kernel in the manifest beside the choices, or a call to cuBLASLt.
  std::string stand_in;
  std::optional<PlainMatmul> cublaslt;
};

// Such as DIR/tuned/nvidia_l4.
std::filesystem::path folder_for(const std::filesystem::path& artifact, std::string_view gpu);

std::string to_json(const std::vector<Choice>& choices);
// The first choice that fits a launch wins. None if there is no such folder. Throws InputError.
std::vector<Choice> read_choices(const std::filesystem::path& folder);

}  // namespace graphc::tuning
