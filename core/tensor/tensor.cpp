#include "core/tensor/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>

#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/hash.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

constexpr int64_t kSmallestDeferredBytes = 1 << 16;
// Bounds the work that is repeated, and the depth of the calls here.
constexpr int kMostDeferredSteps = 32;

std::string describe(DType dtype, std::span<const int64_t> shape) {
  std::string text = fmt::format("{}[", to_string(dtype));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

void require_size(DType dtype, std::span<const int64_t> shape, size_t bytes) {
  const int64_t needed = byte_count(dtype, shape);
  if (static_cast<int64_t>(bytes) != needed) {
    throw InputError("{} needs {} bytes of data, but has {}", describe(dtype, shape), needed,
                     bytes);
  }
}

}  // namespace

struct Tensor::Deferred {
  std::optional<Recipe> recipe;  // none for misaligned bytes
  int steps = 0;
  std::once_flag once;
  Tensor made;
};

int64_t byte_count(DType dtype, std::span<const int64_t> shape) {
  limits::kRank.check(shape.size());
  // The strides of an empty tensor must fit too, so a size of 0 hides no overflow.
  int64_t bytes = byte_width(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      throw InputError("{} is not a possible tensor type: {}", describe(dtype, shape),
                       size < 0 ? "a size is negative" : "its bytes do not fit in 64 bits");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

Tensor Tensor::zeros(DType dtype, std::vector<int64_t> shape) {
  const auto size = static_cast<size_t>(byte_count(dtype, shape));
  const std::shared_ptr<void> memory(std::calloc(std::max<size_t>(size, 1), 1), std::free);
  if (!memory) throw EnvironmentError("out of host memory for {}", describe(dtype, shape));
  return borrow(dtype, std::move(shape), {static_cast<std::byte*>(memory.get()), size}, memory);
}

Tensor Tensor::filled(Scalar value, std::vector<int64_t> shape) {
  Tensor tensor = zeros(value.dtype(), std::move(shape));
  if (value.bits() == 0) return tensor;
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    tensor.set(position, value);
  }
  return tensor;
}

Tensor Tensor::copy_of(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  require_size(dtype, shape, bytes.size());
  Tensor tensor = zeros(dtype, std::move(shape));
  std::copy(bytes.begin(), bytes.end(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner) {
  const bool misaligned = reinterpret_cast<uintptr_t>(bytes.data()) % byte_width(dtype) != 0;
  // Bytes without an owner may be gone by the time that they are read.
  if (misaligned && (!owner || std::ssize(bytes) < kSmallestDeferredBytes)) {
    return copy_of(dtype, std::move(shape), bytes);
  }
  require_size(dtype, shape, bytes.size());
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = bytes.data();
  tensor.byte_size_ = std::ssize(bytes);
  tensor.owner_ = std::move(owner);
  if (misaligned) tensor.deferred_ = std::make_shared<Deferred>();
  return tensor;
}

Tensor Tensor::deferred(DType dtype, std::vector<int64_t> shape, Recipe recipe) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.byte_size_ = byte_count(dtype, shape);
  tensor.shape_ = std::move(shape);
  tensor.deferred_ = std::make_shared<Deferred>();
  int& steps = ++tensor.deferred_->steps;
  for (const Tensor& part : recipe.ingredients) steps += part.deferred_ ? part.deferred_->steps : 0;
  tensor.deferred_->recipe = std::move(recipe);
  const bool waits = tensor.byte_size_ >= kSmallestDeferredBytes && steps <= kMostDeferredSteps;
  return waits ? tensor : tensor.loaded();
}

Tensor Tensor::loaded() const {
  if (!deferred_) return *this;
  Tensor result;
  if (!deferred_->recipe) {
    stream([&](std::span<const std::byte> bytes) { result = copy_of(dtype_, shape_, bytes); });
    return result;
  }
  std::vector<Tensor> ingredients = deferred_->recipe->ingredients;
  for (Tensor& ingredient : ingredients) ingredient = ingredient.loaded();
  result = deferred_->recipe->make(ingredients).reshaped(shape_);
  for (const Tensor& ingredient : ingredients) release_mapped_pages(ingredient.bytes());
  return result;
}

const Tensor& Tensor::made() const {
  std::call_once(deferred_->once, [&] { deferred_->made = loaded(); });
  return deferred_->made;
}

void Tensor::stream(const std::function<void(std::span<const std::byte>)>& read) const {
  const Tensor source = data_ != nullptr ? *this : loaded();
  const std::span<const std::byte> bytes(source.data_, byte_size_);
  read(bytes);
  release_mapped_pages(bytes);
}

Scalar Tensor::at(int64_t position) const {
  return Scalar::from_bytes(dtype_, bytes().data() + position * byte_width(dtype_));
}

void Tensor::set(int64_t position, Scalar value) {
  value.cast(dtype_).store(mutable_data() + position * byte_width(dtype_));
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  require_size(dtype_, shape, byte_size_);
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

std::string Tensor::type_string() const {
  return describe(dtype_, shape_);
}

bool Tensor::operator==(const Tensor& other) const {
  if (data_ != nullptr && other.data_ != nullptr) return is_made_like(other);
  return loaded().is_made_like(other.loaded());
}

bool Tensor::is_made_like(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (byte_size_ == 0 || (data_ == other.data_ && deferred_ == other.deferred_)) return true;
  if (data_ != nullptr || other.data_ != nullptr) {
    return data_ != nullptr && other.data_ != nullptr &&
           std::memcmp(data_, other.data_, byte_size_) == 0;
  }
  const Recipe& own = *deferred_->recipe;
  const Recipe& theirs = *other.deferred_->recipe;
  return own.method == theirs.method &&
         std::ranges::equal(own.ingredients, theirs.ingredients, &Tensor::is_made_like);
}

size_t Tensor::hash() const {
  if (data_ == nullptr && deferred_) {
    size_t seed = hash_combine(0, deferred_->recipe->method);
    for (const Tensor& part : deferred_->recipe->ingredients)
      seed = hash_combine(seed, part.hash());
    return seed;
  }
  // The ends of the data are enough to tell weights apart, and equality reads the rest.
  constexpr size_t kSampleBytes = 1024;
  const std::string_view bytes(reinterpret_cast<const char*>(data_), byte_size_);
  const size_t sample = std::min(bytes.size(), kSampleBytes);
  return hash_combine(bytes.size(), bytes.substr(0, sample), bytes.substr(bytes.size() - sample));
}

}  // namespace graphc
