// Hashes of the caller's memory, by which the torch.compile backend notices that a weight has
// changed. A large block is read again only if the system cannot vouch that nothing has written it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace graphc {

using Block = std::span<const std::byte>;

struct DigestOptions {
  int threads = 0;  // 0 is one for each core
  // For memory that a GPU may write, which nothing in the system shows.
  bool reads_everything = false;
};

// One for each block, which depends on its bytes alone. Any thread may call this.
std::vector<uint64_t> digests_of(std::span<const Block> blocks, DigestOptions options = {});

}  // namespace graphc
