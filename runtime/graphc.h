/* The C API of libgraphc_runtime.so: load an artifact, and run it.
 *
 * Threads may share a model. A session belongs to one thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same numbers as the command line's exit statuses. */
typedef enum GraphcStatus {
  GRAPHC_OK = 0,
  GRAPHC_BAD_INPUT = 2,   /* a wrong argument, tensor or artifact */
  GRAPHC_ENVIRONMENT = 3, /* the machine lacks something: a driver, a GPU, memory */
  GRAPHC_BUG = 70
} GraphcStatus;

/* Explains this thread's latest failure. It lasts until the next one. */
const char* graphc_last_error(void);
const char* graphc_version(void);

typedef enum GraphcDType {
  GRAPHC_BOOL, /* one byte */
  GRAPHC_I8,
  GRAPHC_I16,
  GRAPHC_I32,
  GRAPHC_I64,
  GRAPHC_U8,
  GRAPHC_U16,
  GRAPHC_U32,
  GRAPHC_U64,
  GRAPHC_F16,
  GRAPHC_BF16,
  GRAPHC_F32,
  GRAPHC_F64
} GraphcDType;

/* An artifact compiled with --target cpu ignores this. */
typedef enum GraphcDevice {
  GRAPHC_DEVICE_CUDA,
  GRAPHC_DEVICE_SIMULATOR,
  GRAPHC_DEVICE_AUTO /* a GPU if there is one, else the simulator */
} GraphcDevice;

typedef enum GraphcRole { GRAPHC_INPUT, GRAPHC_OUTPUT, GRAPHC_STATE } GraphcRole;

/* The pointers last as long as the model. */
typedef struct GraphcTensorInfo {
  const char* name;
  GraphcDType dtype;
  int32_t rank;
  const int64_t* shape;   /* -1 for a size that varies */
  const char* shape_text; /* such as "[batch, 2*n, 4]" */
  int32_t has_default;    /* an input that need not be set */
} GraphcTensorInfo;

/* Dense and row-major, in host memory. */
typedef struct GraphcTensor {
  GraphcDType dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
} GraphcTensor;

typedef struct GraphcModel GraphcModel;
typedef struct GraphcSession GraphcSession;

/* Loads the code and uploads the weights. `ordinal` says which GPU. */
GraphcStatus graphc_model_load(const char* folder, GraphcDevice device, int32_t ordinal,
                               GraphcModel** model);
/* Takes NULL too. The model's sessions stay usable. */
void graphc_model_free(GraphcModel* model);
/* "cuda", "sim" or "cpu". */
const char* graphc_model_device(const GraphcModel* model);
int32_t graphc_model_count(const GraphcModel* model, GraphcRole role);
GraphcStatus graphc_model_describe(const GraphcModel* model, GraphcRole role, int32_t index,
                                   GraphcTensorInfo* info);

GraphcStatus graphc_session_create(const GraphcModel* model, GraphcSession** session);
/* Takes NULL too. */
void graphc_session_free(GraphcSession* session);
/* Every run reads `tensor->data` afresh, so it must last until the input is set again or the last
 * run has returned. It must be aligned to its element type. An output of this session is copied. */
GraphcStatus graphc_session_set_input(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor);
/* Returns when the outputs are ready. */
GraphcStatus graphc_session_run(GraphcSession* session);
/* The pointers last until the session runs again or is freed. */
GraphcStatus graphc_session_output(const GraphcSession* session, int32_t index,
                                   GraphcTensor* tensor);
/* Gives every state its first value again. */
GraphcStatus graphc_session_reset_states(GraphcSession* session);

#ifdef __cplusplus
}
#endif
