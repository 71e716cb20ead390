/* Two operators that graphc does not have: one on the host, and one on the GPU. */
#include <graphc/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxRank = 8 };

static int is_float_rows(const GraphcPluginType* type) {
  return type->dtype == GRAPHC_PLUGIN_F32 && type->rank >= 1 && type->rank <= kMaxRank;
}

static int64_t element_count(const GraphcPluginTensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  return count;
}

/* example.KthSmallest(x) sorts each row of x and gives element `k`. It runs on the host. */

static const char* infer_kth_smallest(const GraphcPluginInference* node) {
  if (node->input_count != 1 || node->output_count != 1 || !is_float_rows(&node->inputs[0])) {
    return "it takes one float32 tensor with at least one axis";
  }
  GraphcPluginType result = node->inputs[0];
  result.rank -= 1;
  node->set_output(node, 0, &result);
  return NULL;
}

/* A plugin with richer attributes would use a JSON library. */
static int64_t read_k(const char* attributes) {
  const char* key = strstr(attributes, "\"k\":");
  return key == NULL ? 0 : strtoll(key + strlen("\"k\":"), NULL, 10);
}

static int compare_floats(const void* a, const void* b) {
  const float left = *(const float*)a;
  const float right = *(const float*)b;
  return (left > right) - (left < right);
}

static const char* run_kth_smallest(const GraphcPluginCall* call) {
  const GraphcPluginTensor* x = &call->inputs[0];
  const int64_t length = x->shape[x->rank - 1];
  const int64_t k = read_k(call->attributes);
  if (k < 0 || k >= length) return "k is outside the row";

  float* sorted = malloc(length * sizeof(float));
  if (sorted == NULL) return "out of memory";
  const float* rows = x->data;
  float* result = call->outputs[0].data;
  for (int64_t row = 0; row < element_count(&call->outputs[0]); ++row) {
    memcpy(sorted, rows + row * length, length * sizeof(float));
    qsort(sorted, length, sizeof(float), compare_floats);
    result[row] = sorted[k];
  }
  free(sorted);
  return NULL;
}

/* example.Interleave(a, b) gives a0, b0, a1, b1, ... along the last axis. It runs on the GPU. */

static const char* infer_interleave(const GraphcPluginInference* node) {
  if (node->input_count != 2 || node->output_count != 1 || !is_float_rows(&node->inputs[0]) ||
      !is_float_rows(&node->inputs[1]) || node->inputs[0].rank != node->inputs[1].rank) {
    return "it takes two float32 tensors of one rank";
  }
  const GraphcPluginType* a = &node->inputs[0];
  const char* sizes[kMaxRank];
  for (int axis = 0; axis < a->rank; ++axis) {
    /* Equal sizes have equal text. */
    if (strcmp(a->sizes[axis], node->inputs[1].sizes[axis]) != 0) return "the shapes differ";
    sizes[axis] = a->sizes[axis];
  }
  char doubled[256];
  if (snprintf(doubled, sizeof doubled, "2*(%s)", sizes[a->rank - 1]) >= (int)sizeof doubled) {
    return "the last size is too long an expression";
  }
  sizes[a->rank - 1] = doubled;
  const GraphcPluginType result = {GRAPHC_PLUGIN_F32, a->rank, sizes};
  node->set_output(node, 0, &result);
  return NULL;
}

/* if (i < count) y[i] = make_float2(a[i], b[i]). As PTX, so that the example needs no toolkit. */
static const char kInterleavePtx[] =
    ".version 7.0\n"
    ".target sm_80\n"
    ".address_size 64\n"
    ".visible .entry interleave(.param .u64 a, .param .u64 b, .param .u64 y, .param .u32 count) {\n"
    "  .reg .pred %p<1>;\n"
    "  .reg .b32 %r<5>;\n"
    "  .reg .f32 %f<2>;\n"
    "  .reg .b64 %rd<3>;\n"
    "  mov.u32 %r0, %ctaid.x;\n"
    "  mov.u32 %r1, %ntid.x;\n"
    "  mov.u32 %r2, %tid.x;\n"
    "  mad.lo.u32 %r3, %r0, %r1, %r2;\n"
    "  ld.param.u32 %r4, [count];\n"
    "  setp.ge.u32 %p0, %r3, %r4;\n"
    "  @%p0 bra done;\n"
    "  ld.param.u64 %rd0, [a];\n"
    "  ld.param.u64 %rd1, [b];\n"
    "  ld.param.u64 %rd2, [y];\n"
    "  mad.wide.u32 %rd0, %r3, 4, %rd0;\n"
    "  mad.wide.u32 %rd1, %r3, 4, %rd1;\n"
    "  mad.wide.u32 %rd2, %r3, 8, %rd2;\n"
    "  ld.global.f32 %f0, [%rd0];\n"
    "  ld.global.f32 %f1, [%rd1];\n"
    "  st.global.v2.f32 [%rd2], {%f0, %f1};\n"
    "done:\n"
    "  ret;\n"
    "}\n";

/* The driver's entry points come from the runtime, so the plugin runs on the simulator too. */
typedef int (*LoadModule)(void** module, const void* image);
typedef int (*GetFunction)(void** function, void* module, const char* name);
typedef int (*UnloadModule)(void* module);
typedef int (*LaunchKernel)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, void* stream, void** arguments, void** extra);

typedef struct Interleave {
  UnloadModule unload;
  LaunchKernel launch;
  void* module;
  void* kernel;
} Interleave;

static void destroy_interleave(void* state) {
  Interleave* self = state;
  if (self->module != NULL) self->unload(self->module);
  free(self);
}

static const char* create_interleave(const GraphcPluginDriver* driver, void** state) {
  Interleave* self = calloc(1, sizeof(Interleave));
  if (self == NULL) return "out of memory";
  const LoadModule load = (LoadModule)driver->find(driver, "cuModuleLoadData");
  const GetFunction get_function = (GetFunction)driver->find(driver, "cuModuleGetFunction");
  self->unload = (UnloadModule)driver->find(driver, "cuModuleUnload");
  self->launch = (LaunchKernel)driver->find(driver, "cuLaunchKernel");
  if (load(&self->module, kInterleavePtx) != 0 ||
      get_function(&self->kernel, self->module, "interleave") != 0) {
    destroy_interleave(self);
    return "the driver cannot load its kernel";
  }
  *state = self;
  return NULL;
}

static const char* run_interleave(const GraphcPluginCall* call) {
  enum { kThreads = 256 };
  const Interleave* self = call->state;
  const int64_t elements = element_count(&call->inputs[0]);
  if (elements == 0) return NULL;
  if (elements > INT32_MAX) return "the tensors are too large";

  uint32_t count = (uint32_t)elements;
  void* a = call->inputs[0].data;
  void* b = call->inputs[1].data;
  void* y = call->outputs[0].data;
  void* arguments[] = {&a, &b, &y, &count};
  const int status = self->launch(self->kernel, (count + kThreads - 1) / kThreads, 1, 1, kThreads,
                                  1, 1, 0, call->stream, arguments, NULL);
  return status == 0 ? NULL : "the launch failed";
}

static const GraphcPluginOperator kOperators[] = {
    {
        .name = "example.KthSmallest",
        .device = GRAPHC_PLUGIN_HOST,
        .infer = infer_kth_smallest,
        .run = run_kth_smallest,
    },
    {
        .name = "example.Interleave",
        .device = GRAPHC_PLUGIN_CUDA,
        .infer = infer_interleave,
        .run = run_interleave,
        .create = create_interleave,
        .destroy = destroy_interleave,
    },
};

const GraphcPlugin* graphc_plugin(void) {
  static const GraphcPlugin plugin = {GRAPHC_PLUGIN_VERSION,
                                      sizeof kOperators / sizeof kOperators[0], kOperators};
  return &plugin;
}
