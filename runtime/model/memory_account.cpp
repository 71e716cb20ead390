#include "runtime/model/memory_account.h"

#include <utility>

#include "core/support/error.h"

namespace graphc {
namespace {

thread_local MemoryAccount* current = nullptr;

}  // namespace

MemoryAccount::Scope::Scope(MemoryAccount& account) : outer_(std::exchange(current, &account)) {}

MemoryAccount::Scope::~Scope() {
  current = outer_;
}

std::shared_ptr<void> MemoryAccount::charge_current(Device device, int64_t bytes) {
  if (current == nullptr) return nullptr;
  if (bytes > current->limit_ - current->total()) {
    throw EnvironmentError("the session holds {} bytes, and its limit is {}", current->total(),
                           current->limit_);
  }
  std::atomic<int64_t>& held = current->held_[static_cast<int>(device)];
  std::shared_ptr<MemoryAccount> account = current->shared_from_this();
  held += bytes;
  return {&held,
          [account = std::move(account), bytes](std::atomic<int64_t>* count) { *count -= bytes; }};
}

void MemoryAccount::set_limit(int64_t bytes) {
  if (total() > bytes) {
    throw EnvironmentError("the session holds {} bytes, which is more than the limit of {}",
                           total(), bytes);
  }
  limit_ = bytes;
}

}  // namespace graphc
