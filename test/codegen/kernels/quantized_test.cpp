// The templates for quantized products, from the packing of a weight to the results, against
// arithmetic in double.
#include <fmt/core.h>

#include <cmath>
#include <random>
#include <set>

#include "core/support/files.h"
#include "ir/builder/builder.h"
#include "ir/encoding.h"
#include "ir/eval/codes.h"
#include "runtime/session/session.h"
#include "test/codegen/kernels/forced_schedules.h"
#include "test/support/device.h"
#include "test/support/simulated_architecture.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

// Matrices in a format, which take all its finite values.
struct Matrices {
  Matrices(Format format, const std::vector<int64_t>& shape, unsigned seed)
      : codes(Tensor::zeros(info(format).codes, shape)) {
    std::mt19937 random(seed);
    for (int64_t i = 0; i < codes.element_count(); ++i) {
      if (bits_of(format) > 8) {
        codes.set(i, Scalar::from_double(codes.dtype(), std::ldexp(random(), -31) - 1));
        values.push_back(codes.at(i).as_double());
        continue;
      }
      int code = static_cast<int>(random() % (1 << bits_of(format)));
      if (info(format).small_float && !std::isfinite(small_float_value(code, format))) code = 1;
      codes.mutable_data()[i] = static_cast<std::byte>(code);
      values.push_back(info(format).small_float ? small_float_value(code, format)
                                                : codes.at(i).as_double());
    }
  }

  Tensor codes;
  std::vector<double> values;
};

struct Case {
  Format a;
  Format b;
  int64_t block = 0;
  DType scales = DType::kF32;
  std::optional<int> zero = 0;  // else one for each block
  int64_t batch = 1;
  int64_t columns = 200;
  int64_t depth = 464;
  bool transposes_a = false;
  bool b_is_input = false;  // and so lies along its columns
  Precision precision = Precision::kFp32;

  bool is_exact() const { return a == Format::kU8 || a == Format::kI8; }
  DType dtype() const { return info(a).levels; }
  std::vector<int64_t> weight_shape(int64_t lines) const {
    return batch > 1 ? std::vector{batch, lines, columns} : std::vector{lines, columns};
  }

  // Of the root of the sum of the squared products.
  double tolerance() const {
    if (is_exact()) return 0;
    return info(a).small_float || precision == Precision::kTf32 ? 1e-3 : 5e-6;
  }
};

class Product {
 public:
  explicit Product(const Case& given)
      : case_(given), b_(given.b, given.weight_shape(given.depth), 1) {
    Builder builder;
    const Shape a_shape = given.transposes_a ? Shape{given.batch, given.depth, 16 * rows_}
                                             : Shape{given.batch, rows_, given.depth};
    Value a = unpacked(builder, builder.parameter("a", {info(given.a).codes, a_shape}), given.a,
                       {given.dtype(), a_shape});
    if (given.transposes_a) a = builder.move_axis(a, 1, 2);
    const Value b = weight(builder);
    builder.parameter("choice", {DType::kF32, {Size::symbol("choice", {1, 256})}});
    module_.main =
        builder.finish({builder.matmul(a, b, given.is_exact() ? DType::kI32 : DType::kF32)});
    for (const Value input : module_.main->parameters()) {
      module_.inputs.push_back({input.node->get<attr::Parameter>().name});
    }
    module_.outputs = {"y"};
    run_passes(module_, {});
  }

  // One list for each template: tiles, few rows and warpgroups.
  std::array<std::vector<std::string>, 3> schedules(const std::string& architecture) const {
    const GenerateOptions options{.precision = case_.precision, .architectures = {architecture}};
    const Function& body =
        test::kernel_body(module_, generate(module_, {}).manifest.kernels[0].name);
    std::array<std::vector<std::string>, 3> lists;
    for (std::string& name : candidate_schedules(body, cuda_options(module_, options), {{rows_, 1}},
                                                 gpu_target(architecture))) {
      const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
      lists[has("warpgroup") ? 2 : has("few rows")].push_back(std::move(name));
    }
    return lists;
  }

  void check(const std::vector<std::string>& schedules, const std::string& architecture,
             std::initializer_list<int64_t> row_counts = {1, 13, 270}) const {
    if (schedules.empty()) return;
    const test::SimulatedArchitecture simulated(architecture.substr(0, 5).c_str());
    const int capability = Gpu::open(test::device_under_test(), 0)->capability();
    const Target target = gpu_target(architecture);
    if (target.reach == Target::Reach::kExact && !target.runs_on(capability)) return;
    const test::TemporaryFolder folder;
    const manifest::Manifest written = write_artifact(
        test::with_schedules(module_, schedules,
                             {.precision = case_.precision, .architectures = {architecture}}),
        {.architectures = {architecture}}, folder.path() / "out");
    CAPTURE(schedules, architecture);
    CHECK(written.kernels[0].spill_bytes == 0);
    CHECK_THAT(
        std::string(map_file(folder.path() / "out" / written.kernels[0].source).text()),
        ContainsSubstring(bits_of(case_.a) > 8 ? "Weights = Panels<" : "Factors = Product<"));
    Session session(Model::load(folder.path() / "out", {test::device_under_test()}));
    if (case_.b_is_input) session.set_input("b", b_.codes);
    for (const int64_t count : row_counts) {
      const int64_t rows = case_.transposes_a ? (count + 15) / 16 * 16 : count;
      const Matrices a(case_.a,
                       case_.transposes_a ? std::vector{case_.batch, case_.depth, rows}
                                          : std::vector{case_.batch, rows, case_.depth},
                       2);
      const std::vector<Sum> sums = multiply(a, rows);
      session.set_input("a", a.codes);
      for (int64_t i = 0; i < std::ssize(schedules); ++i) {
        if (rows > 16 && schedules[i].find("few rows") != std::string::npos) continue;
        CAPTURE(schedules[i], rows);
        session.set_input("choice", Tensor::zeros(DType::kF32, {i + 1}));
        const int launched = session.profile().at(0).variant;
        CHECK(session.model().manifest().kernels[0].variants[launched].schedule == schedules[i]);
        CHECK(first_difference(session.outputs()[0].tensor, sums) == "none");
      }
    }
  }

 private:
  struct Sum {
    double value = 0;
    double squares = 0;
  };

  static Value unpacked(Builder& builder, Value codes, Format format, const Type& type) {
    if (format == format_of(codes.dtype())) return builder.cast(codes, type.dtype);
    return builder.append(Op::kUnpack, {codes}, {type}, attr::Unpack{format}).value();
  }

  // Scales are powers of two, so that a scaled weight is exact in every type.
  Value weight(Builder& builder) {
    const Shape shape(b_.codes.shape().begin(), b_.codes.shape().end());
    const Value codes =
        case_.b_is_input
            ? builder.parameter("b", {b_.codes.dtype(), shape})
            : builder.constant(bits_of(case_.b) < 8 ? eval::store_codes(b_.codes, case_.b, {})
                                                    : b_.codes);
    const DType dtype = case_.block > 0 || case_.is_exact() ? info(case_.b).levels : case_.dtype();
    const Value levels = unpacked(builder, codes, case_.b, {dtype, shape});
    if (case_.block == 0) return levels;

    const int64_t blocks = (case_.depth + case_.block - 1) / case_.block;
    const Matrices zeros(case_.b, case_.weight_shape(blocks), 3);
    Tensor scales = Tensor::zeros(case_.scales, zeros.codes.shape());
    // Beside floats, they need all their bits, and then stay floats in memory.
    const double fraction = case_.a == Format::kF32 && case_.scales == DType::kF32 ? 0.7 : 1;
    for (int64_t i = 0; i < scales.element_count(); ++i) {
      scales.set(i, Scalar::from_double(case_.scales, std::ldexp(fraction, -int(i * i % 7 % 4))));
    }
    for (int64_t i = 0; i < std::ssize(b_.values); ++i) {
      const int64_t line = i / case_.columns;
      const int64_t block = line / case_.depth * blocks + line % case_.depth / case_.block;
      const int64_t at = block * case_.columns + i % case_.columns;
      b_.values[i] = (b_.values[i] - (case_.zero ? *case_.zero : zeros.values[at])) *
                     scales.at(at).as_double();
    }
    std::vector<Value> parts = {levels, builder.constant(scales)};
    if (!case_.zero) parts.push_back(builder.constant(zeros.codes));
    return builder
        .append(Op::kDequantize, parts, {{case_.dtype(), shape}},
                attr::Dequantize{case_.block, case_.zero.value_or(0)})
        .value();
  }

  std::vector<Sum> multiply(const Matrices& a, int64_t rows) const {
    const int64_t columns = case_.columns, depth = case_.depth;
    std::vector<Sum> sums(case_.batch * rows * columns);
    for (int64_t line = 0; line < case_.batch * rows; ++line) {
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t across = line / rows * depth + k;
        const double left =
            a.values[case_.transposes_a ? across * rows + line % rows : line * depth + k];
        const double* const right = &b_.values[across * columns];
        Sum* const row = &sums[line * columns];
        for (int64_t n = 0; n < columns; ++n) {
          row[n].value += left * right[n];
          row[n].squares += left * right[n] * left * right[n];
        }
      }
    }
    return sums;
  }

  std::string first_difference(const Tensor& result, const std::vector<Sum>& sums) const {
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const double got = result.at(i).as_double();
      if (std::abs(got - sums[i].value) <= case_.tolerance() * std::sqrt(sums[i].squares)) continue;
      return fmt::format("row {}, column {} is {}, not {}", i / case_.columns, i % case_.columns,
                         got, sums[i].value);
    }
    return "none";
  }

  Case case_;
  Matrices b_;
  Size rows_ = Size::symbol("m", {1, 1024});
  Module module_;
};

using enum Format;
constexpr std::nullopt_t kEachBlock = std::nullopt;

constexpr Case kCases[] = {
    {kU8, kI8},
    {.a = kI8, .b = kI8, .batch = 2, .columns = 42, .depth = 1220},
    {.a = kU8, .b = kI8, .columns = 80, .depth = 203, .transposes_a = true, .b_is_input = true},
    {kE4M3FN, kE5M2},
    {kF16, kU4, 32, DType::kF16, 8},
    {.a = kBF16,
     .b = kU4,
     .block = 48,
     .scales = DType::kF16,
     .zero = kEachBlock,
     .batch = 2,
     .columns = 41},
    {.a = kF16, .b = kU2, .block = 16, .zero = kEachBlock, .depth = 216},
    {.a = kBF16, .b = kI8, .block = 464, .zero = kEachBlock},
    {.a = kF16, .b = kI8, .block = 128, .zero = -3, .depth = 203, .transposes_a = true},
    {kF16, kE4M3FN, 64, DType::kBF16},
    {kBF16, kE2M1, 32, DType::kBF16},
    {kF32, kU4, 32, DType::kF32, kEachBlock},
    {.a = kF32, .b = kE5M2, .depth = 77, .precision = Precision::kTf32},
};

// `choose` gives some of a template's schedules.
template <typename Choose>
void check_case(const Case& given, const Choose& choose) {
  INFO(to_string(given.a) << " x " << to_string(given.b) << ", blocks of " << given.block);
  const Product product(given);
  for (const char* architecture : {"sm_80", "sm_89"}) {
    const auto [tiles, few_rows, none] = product.schedules(architecture);
    REQUIRE(few_rows.empty() ==
            (given.transposes_a || (given.depth % 16 != 0 && given.is_exact())));
    std::vector<std::string> portable = choose(tiles);
    for (std::string& name : choose(few_rows)) portable.push_back(std::move(name));
    product.check(portable, architecture);
    if (!info(given.a).small_float) break;
  }
  const std::vector<std::string> warpgroups = product.schedules("sm_90a")[2];
  REQUIRE(warpgroups.empty() == (given.transposes_a || given.a == kF32));
  product.check(choose(warpgroups), "sm_90a");
}

TEST_CASE("each quantized format multiplies right in each template") {
  const size_t number = GENERATE(range<size_t>(0, std::size(kCases)));
  check_case(kCases[number], [&](const std::vector<std::string>& names) {
    return names.empty() ? names : std::vector{names[(7 * number + 6) % names.size()]};
  });
}

// Takes minutes: run it by its tag after changing a template or the tiles.
TEST_CASE("every schedule of each quantized format is right", "[.exhaustive]") {
  const auto one_of_each_tile = [](const std::vector<std::string>& names) {
    std::vector<std::string> chosen;
    std::set<std::string> tiles;
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      if (tiles.insert(name->substr(0, name->find(", split"))).second) chosen.push_back(*name);
    }
    return chosen;
  };
  for (size_t number = 0; number < std::size(kCases); ++number) {
    DYNAMIC_SECTION(number) {
      check_case(kCases[number], one_of_each_tile);
    }
  }
}

TEST_CASE("long sums of 8-bit floats keep their bits") {
  const Product product({.a = kE4M3FN, .b = kE4M3FN, .columns = 16, .depth = 16384});
  const auto [tiles, few_rows, warpgroups] = product.schedules("sm_90a");
  const auto unsplit = [](const std::vector<std::string>& names) {
    return *std::ranges::find_if(names, [](auto& name) { return name.find("split") == name.npos; });
  };
  product.check({unsplit(tiles), warpgroups.at(0)}, "sm_90a", {3});
}

}  // namespace
}  // namespace graphc
