#include "codegen/host/emit_product.h"

#include <fmt/ranges.h>

#include "codegen/kernel/attention_form.h"
#include "codegen/kernel/host_weights.h"
#include "codegen/kernel/problem.h"

namespace graphc {
namespace {

class ProductPrinter {
 public:
  ProductPrinter(const Function& body, kernel::Vectors vectors, kernel::Signature& signature,
                 kernel::SourceWriter& preamble)
      : body_(body), vectors_(vectors), signature_(signature), preamble_(preamble) {}

  ProductCall run() {
    const KernelDescription& description = description_of(body_);
    switch (description.kind) {
      case KernelKind::kAttention: print_attention(); break;
      case KernelKind::kConvolution: print_convolution(description.anchor()); break;
      default: print_matmul();
    }
    return std::move(call_);
  }

 private:
  void print_attention() {
    const kernel::AttentionForm form = kernel::lower_attention(body_, {vectors_, vectors_});
    call_.schedule = "blocked attention";
    call_template("attention", "attention", form, signature_.index(form.scores.batch));
  }

  void print_matmul() {
    const kernel::MatmulForm form = kernel::lower_matmul(body_, {vectors_, vectors_});
    std::string_view name = "matmul";
    call_.schedule = "matmul";
    if (!is_float(form.dtype)) {
      name = "integer_matmul";
      call_.schedule = "integer matmul";
    } else if (kernel::rounds_activations(form)) {
      name = "rounded_matmul";
      call_.schedule = "matmul of 8-bit blocks";
    }
    if (kernel::has_host_weights(form)) call_.schedule += ", packed weights";
    if (!form.choice) return call_template(name, name, form, signature_.index(form.sizes.batch));
    call_.schedule += ", runs of rows";
    call_.includes.insert(fmt::format("graphc/{}.h", name));
    call_template("chosen_runs", "for_each_run", form,
                  fmt::format("[](const auto& run) {{ {}(run, 1); }}", name));
  }

  void print_convolution(const Node& conv) {
    const auto& attributes = conv.get<attr::Conv>();
    const Value x = conv.operands[0], y = conv.value(), taps = conv.operands[1];
    const bool is_flat = x.rank() == 3;
    const auto height = [&](Value image) { return is_flat ? 1 : image.size(1); };
    const std::vector<std::pair<std::string_view, Size>> fields = {
        {"images", x.size(0)},
        {"height", height(x)},
        {"width", x.size(-2)},
        {"channels", x.size(-1)},
        {"top", is_flat ? 0 : attributes.low_pads[0]},
        {"left", attributes.low_pads.back()},
        {"out_height", height(y)},
        {"out_width", y.size(-2)}};
    std::vector<std::string> named;
    named.reserve(fields.size());
    for (const auto& [name, size] : fields) {
      named.push_back(fmt::format(".{} = {}", name, signature_.index(size)));
    }
    const std::string sizes = fmt::format("{{{}}}", fmt::join(named, ", "));
    const kernel::ConvolutionForm form = kernel::lower_convolution(body_, {vectors_, vectors_});
    const int64_t row_dilation = is_flat ? 1 : attributes.dilations[0];
    const std::string window = fmt::format(
        "Window{{{}, {}, {}, {}, {}, {}, {}}}", height(taps).value(), taps.size(-2).value(),
        is_flat ? 1 : attributes.strides[0], attributes.strides.back(), row_dilation,
        attributes.dilations.back(), taps.size(-1).value());
    if (attributes.groups > 1) {
      call_.schedule = taps.size(-1) == 1 ? "depthwise convolution" : "narrow groups";
      return call_template("depthwise", fmt::format("convolve_depthwise<{}>", window), form, sizes);
    }
    // An input tile has a transformed matrix for each of its positions.
    const int64_t positions = conv.operands[2].size(0).value();
    const int across = positions == 4 * 4 ? 2 : 4;
    const int down = positions == 6 ? 1 : across;
    call_.granule = is_flat     ? across * attributes.dilations[0]
                    : down == 1 ? 1
                                : down * row_dilation;
    call_.schedule = fmt::format("Winograd convolution, {}x{} tiles", down, across);
    call_template(
        "winograd",
        fmt::format("convolve<{}, Tile{{{}, {}, {}}}>", window, down, across, call_.granule), form,
        sizes);
  }

  // `sizes` is printed first, since the Problem holds every size that has been.
  template <typename Form>
  void call_template(std::string_view header, std::string_view function, const Form& form,
                     const std::string& sizes) {
    call_.includes.insert(fmt::format("graphc/{}.h", header));
    call_.function = function;
    call_.arguments = fmt::format(
        "{}, {}", kernel::print_problem(form, body_.name() + "_Problem", signature_, preamble_),
        sizes);
  }

  const Function& body_;
  kernel::Vectors vectors_;
  kernel::Signature& signature_;
  kernel::SourceWriter& preamble_;
  ProductCall call_;
};

}  // namespace

ProductCall print_product(const Function& body, kernel::Vectors vectors,
                          kernel::Signature& signature, kernel::SourceWriter& preamble) {
  return ProductPrinter(body, vectors, signature, preamble).run();
}

}  // namespace graphc
