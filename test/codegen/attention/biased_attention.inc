// An attention Problem over dense operands, with a bias on the scores. The tests paste it into each
// kernel. One line in 29 of an operand is padding, and a call out of range traps.

template <typename Element, typename Index, int Depth, int Width>
struct Lines {
  const Element* data;
  Index count;

  __device__ Source<Element> source(Index batch, Index line, Index d) const {
    return {data + (batch * count + line) * Depth + d, line % 29 != 6};
  }

  __device__ Vec<Element, Width> read(Index batch, Index line, Index d) const {
    if (line >= count || d >= Depth) __trap();
    const Source<Element> from = source(batch, line, d);
    return from.inside ? load<Width>(from.address) : Vec<Element, Width>{};
  }
};

template <typename ElementType, typename IndexType, int Depth, int ValueDepth, int KeyVector,
          int ValueVector, bool InMemory, bool NanRowsAreZero>
struct BiasedAttention {
  using Element = ElementType;
  using Index = IndexType;
  static constexpr int kDepth = Depth, kValueDepth = ValueDepth;
  static constexpr int kMostKeys = MOST_KEYS;
  static constexpr int kQVector = KeyVector, kKVector = KeyVector, kVVector = ValueVector;
  static constexpr bool kQInMemory = InMemory, kKInMemory = InMemory, kVInMemory = InMemory;
  static constexpr int kOutVector = ValueVector < 4 ? ValueVector : 4;
  static constexpr bool kNanRowsAreZero = NanRowsAreZero;
  static constexpr bool kMaskedRowsAreZero = false, kHasSink = false;
  static constexpr bool kBoundsKeys = true, kScansMask = true, kMaskIsFinite = true;
  static constexpr float kLeastSeenScore = -5e29f;
  static constexpr int kRowsWithOneMask = 1;

  Lines<Element, Index, Depth, KeyVector> q, k;
  Lines<Element, Index, ValueDepth, ValueVector> v;
  const float* bias;  // the same for every batch
  Index bias_stride;
  float scale;
  Index diagonal;
  float* out;

  __device__ Index queries() const { return q.count; }
  __device__ Index keys() const { return k.count; }
  __device__ auto visible_keys(Index, Index m) const {
    return keys_between(0, m + diagonal, keys());
  }
  __device__ bool hides(Index batch, Index m, Index n) const {
    return score(batch, m, n, 0) <= -1e30f;
  }
  __device__ auto q_source(Index batch, Index m, Index d) const { return q.source(batch, m, d); }
  __device__ auto k_source(Index batch, Index d, Index n) const { return k.source(batch, n, d); }
  __device__ auto v_source(Index batch, Index n, Index d) const { return v.source(batch, n, d); }
  __device__ auto load_q(Index batch, Index m, Index d) const { return q.read(batch, m, d); }
  __device__ auto load_k(Index batch, Index d, Index n) const { return k.read(batch, n, d); }
  __device__ auto load_v(Index batch, Index n, Index d) const { return v.read(batch, n, d); }

  // Out of range, the last row reads past the bias, which the simulator reports.
  __device__ float score(Index, Index m, Index n, float product) const {
    const float score = product * scale + bias[m * bias_stride + n];
    return n < m + diagonal ? score : minus_infinity();
  }

  // It adds to the output, so that a missing call and a second call both show.
  __device__ void finish(Index batch, Index m, Index d, Vec<float, kOutVector> result) const {
    if (m >= queries() || d >= ValueDepth) __trap();
    auto& sum =
        *reinterpret_cast<Vec<float, kOutVector>*>(out + (batch * queries() + m) * ValueDepth + d);
    Vec<float, kOutVector> updated = sum;
    for (int lane = 0; lane < kOutVector; ++lane) updated[lane] += result[lane];
    sum = updated;
  }
};
