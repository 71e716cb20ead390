// A Problem over dense operands, in any layout, for CUDA and the host. The tests paste it into
// each kernel. One line in 29 of an operand is padding.

template <typename Element, typename Index, bool AlongK, int Width>
struct DenseOperand {
  const Element* data;
  Index outer_extent;
  Index depth;

  __device__ Source<Element> source(Index batch, Index outer, Index k) const {
    const Index offset = AlongK ? outer * depth + k : k * outer_extent + outer;
    return {data + batch * outer_extent * depth + offset, (AlongK ? outer : k) % 29 != 6};
  }

  __device__ Vec<Element, Width> read(Index batch, Index outer, Index k) const {
    if (outer >= outer_extent || k >= depth) STOP();
    const Source<Element> from = source(batch, outer, k);
    return from.inside ? load<Width>(from.address) : Vec<Element, Width>{};
  }
};

template <typename ElementType, typename IndexType, bool AAlongK, int AVector, bool AInMemory,
          bool BAlongK, int BVector, bool BInMemory, int OutVector>
struct DenseProblem {
  using Element = ElementType;
  using Index = IndexType;
  static constexpr bool kAAlongK = AAlongK, kAInMemory = AInMemory;
  static constexpr bool kBAlongK = BAlongK, kBInMemory = BInMemory;
  static constexpr int kAVector = AVector, kBVector = BVector, kOutVector = OutVector;
  static constexpr int kMostDepth = 1 << 30;
  static constexpr int kARun = AVector > 1 ? AVector : 0, kBRun = BVector > 1 ? BVector : 0;

  DenseOperand<Element, Index, AAlongK, AVector> a;
  DenseOperand<Element, Index, BAlongK, BVector> b;
  float* out;

  __device__ Index rows() const { return a.outer_extent; }
  __device__ Index columns() const { return b.outer_extent; }
  __device__ Index depth() const { return a.depth; }
  __device__ auto a_source(Index batch, Index m, Index k) const { return a.source(batch, m, k); }
  __device__ auto b_source(Index batch, Index k, Index n) const { return b.source(batch, n, k); }
  __device__ auto load_a(Index batch, Index m, Index k) const { return a.read(batch, m, k); }
  __device__ auto load_b(Index batch, Index k, Index n) const { return b.read(batch, n, k); }

  // It adds to the output, so that a missing call and a second call both show.
  __device__ void finish(Index batch, Index m, Index n, Vec<float, OutVector> product) const {
    if (m >= rows() || n >= columns()) STOP();
    float* address = out + (batch * rows() + m) * columns() + n;
    const Vec<float, OutVector> before = load<OutVector>(address);
    for (int lane = 0; lane < OutVector; ++lane) product[lane] += before[lane];
    store(address, product);
  }
};
