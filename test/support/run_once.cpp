// run_once ARTIFACT THREADS: one run through the C API, for processors that have only the runtime.
// It reads inputs and states from stdin, and writes outputs and states to stdout. Each is its name
// on a line, then ROLE DTYPE BYTES RANK SIZE... on a line, then its data.
#include <graphc/graphc.hpp>
#include <iostream>
#include <list>

namespace {

void read_tensors(const graphc::Model& model, graphc::Session& session,
                  std::list<graphc::Buffer>& buffers) {
  for (std::string name; std::getline(std::cin, name);) {
    int role = 0, dtype = 0, rank = 0;
    std::streamsize bytes = 0;
    std::cin >> role >> dtype >> bytes >> rank;
    std::vector<int64_t> shape(rank);
    for (int64_t& size : shape) std::cin >> size;
    void* data = buffers.emplace_back(model, GRAPHC_MEMORY_HOST, bytes + 1).data();
    std::cin.ignore().read(static_cast<char*>(data), bytes);
    const GraphcTensor tensor = {static_cast<GraphcDType>(dtype), rank, shape.data(), data,
                                 GRAPHC_MEMORY_HOST};
    role == GRAPHC_STATE ? session.set_state(name, tensor) : session.set_input(name, tensor);
  }
}

void write_tensor(const char* name, GraphcRole role, const GraphcTensor& tensor) {
  constexpr int kWidths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  std::streamsize bytes = kWidths[tensor.dtype];
  for (int axis = 0; axis < tensor.rank; ++axis) bytes *= tensor.shape[axis];
  std::cout << name << '\n' << role << ' ' << tensor.dtype << ' ' << bytes << ' ' << tensor.rank;
  for (int axis = 0; axis < tensor.rank; ++axis) std::cout << ' ' << tensor.shape[axis];
  std::cout.put('\n').write(static_cast<const char*>(tensor.data), bytes);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return GRAPHC_BAD_INPUT;
  try {
    const graphc::Model model(arguments[1]);
    std::list<graphc::Buffer> buffers;
    graphc::Session session(model);
    session.set_threads(std::atoi(arguments[2]));
    read_tensors(model, session, buffers);
    session.run();
    int index = 0;
    for (const GraphcTensorInfo& output : model.describe(GRAPHC_OUTPUT)) {
      write_tensor(output.name, GRAPHC_OUTPUT, session.output(index++));
    }
    for (const GraphcTensorInfo& state : model.describe(GRAPHC_STATE)) {
      write_tensor(state.name, GRAPHC_STATE, session.state(state.name));
    }
  } catch (const graphc::Failure& failure) {
    std::cerr << failure.what() << '\n';
    return failure.status();
  }
}
