/* The C interface through which a shared library adds operators to graphc (--plugin LIB).
 *
 * The library defines graphc_plugin() and links nothing of graphc's. A function that can fail
 * returns NULL on success, or else a message that stays valid until the plugin is next called. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRAPHC_PLUGIN_VERSION 1

typedef enum GraphcPluginDType {
  GRAPHC_PLUGIN_BOOL, /* one byte */
  GRAPHC_PLUGIN_I8,
  GRAPHC_PLUGIN_I16,
  GRAPHC_PLUGIN_I32,
  GRAPHC_PLUGIN_I64,
  GRAPHC_PLUGIN_U8,
  GRAPHC_PLUGIN_U16,
  GRAPHC_PLUGIN_U32,
  GRAPHC_PLUGIN_U64,
  GRAPHC_PLUGIN_F16,
  GRAPHC_PLUGIN_BF16,
  GRAPHC_PLUGIN_F32,
  GRAPHC_PLUGIN_F64
} GraphcPluginDType;

typedef enum GraphcPluginDevice { GRAPHC_PLUGIN_CUDA, GRAPHC_PLUGIN_HOST } GraphcPluginDevice;

/* A tensor's type at compile time. Each size is an expression, such as "16" or "2*batch + 1", of
 * integers, the inputs' symbols, + - * // % min(a, b) max(a, b) and parentheses. */
typedef struct GraphcPluginType {
  GraphcPluginDType dtype;
  int32_t rank;
  const char* const* sizes;
} GraphcPluginType;

typedef struct GraphcPluginInference {
  const char* attributes; /* the node's attributes, as a JSON object */
  const GraphcPluginType* inputs;
  int32_t input_count;
  int32_t output_count;
  /* Call it once for each output. It copies `type`. */
  void (*set_output)(const struct GraphcPluginInference* inference, int32_t index,
                     const GraphcPluginType* type);
  void* internal;
} GraphcPluginInference;

/* The CUDA driver that the runtime uses, which may be the simulator. */
typedef struct GraphcPluginDriver {
  /* An entry point by its exported name, such as "cuLaunchKernel", or NULL. */
  void* (*find)(const struct GraphcPluginDriver* driver, const char* name);
  const void* internal;
} GraphcPluginDriver;

/* Dense, row-major and aligned to 16 bytes. For a CUDA operator, `data` is a device address. */
typedef struct GraphcPluginTensor {
  GraphcPluginDType dtype;
  int32_t rank;
  const int64_t* shape;
  void* data;
} GraphcPluginTensor;

typedef struct GraphcPluginCall {
  const char* attributes;
  const GraphcPluginTensor* inputs;  /* read only */
  const GraphcPluginTensor* outputs; /* to be written in full; they overlap no input */
  int32_t input_count;
  int32_t output_count;
  void* state;  /* from `create` */
  void* stream; /* a CUstream, or NULL for a host operator */
} GraphcPluginCall;

/* An operator's outputs depend only on its inputs and attributes: graphc merges equal nodes, and
 * drops those whose outputs nothing reads. */
typedef struct GraphcPluginOperator {
  const char* name; /* as `graphc inspect --ops` spells it */
  GraphcPluginDevice device;

  /* Called by the compiler, for each node. */
  const char* (*infer)(const GraphcPluginInference* inference);

  /* A host operator computes its outputs. A CUDA operator only adds work to the stream, and
   * must not wait for it. */
  const char* (*run)(const GraphcPluginCall* call);

  /* Optional. Called before the first run and after the last, with the
   * runtime's CUDA context current. `driver` is NULL for a host operator. */
  const char* (*create)(const GraphcPluginDriver* driver, void** state);
  void (*destroy)(void* state);
} GraphcPluginOperator;

typedef struct GraphcPlugin {
  int32_t version; /* GRAPHC_PLUGIN_VERSION */
  int32_t operator_count;
  const GraphcPluginOperator* operators;
} GraphcPlugin;

__attribute__((visibility("default"))) const GraphcPlugin* graphc_plugin(void);

#ifdef __cplusplus
}
#endif
