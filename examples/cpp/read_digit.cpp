// Reads a drawn digit with the model of examples/digits. It needs graphc's runtime, and no
// compiler.
#include <cstdint>
#include <cstdio>
#include <graphc/graphc.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr std::string_view kDrawing =
    "  +###+ "
    "  +++## "
    "     #+ "
    "  ++##+ "
    "  +###+ "
    "   +#   "
    "   #+   "
    "  +#    ";

void read_digit(const char* artifact) {
  // GRAPHC_DEVICE_CUDA, the default, would fail where there is no GPU.
  const graphc::Model model(artifact, GRAPHC_DEVICE_AUTO);
  graphc::Session session(model);

  std::vector<float> pixels;
  for (const char ink : kDrawing) pixels.push_back(ink == '#' ? 1.0F : ink == '+' ? 0.5F : 0.0F);
  session.set_input("images", GRAPHC_F32, {1, 1, 8, 8}, pixels.data());
  session.run();

  const auto* probabilities = static_cast<const float*>(session.output(0).data);
  const auto digit = static_cast<int>(*static_cast<const int64_t*>(session.output(1).data));
  std::printf("%d, with probability %.2f (on %s)\n", digit, probabilities[digit],
              model.device().c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: read_digit ARTIFACT\n", stderr);
    return 2;
  }
  try {
    read_digit(argv[1]);
  } catch (const graphc::Failure& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return failure.status();
  }
  return 0;
}
