/* The C API of libgraphc_runtime.so: load an artifact, and run it. graphc_dlpack.h adds DLPack,
 * and graphc.hpp wraps it for C++.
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

/* ---- Tensors ---- */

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

typedef enum GraphcMemory {
  GRAPHC_MEMORY_HOST,
  GRAPHC_MEMORY_DEVICE /* of the model's GPU, in its primary context, or of the simulator */
} GraphcMemory;

/* Dense and row-major. It owns nothing. */
typedef struct GraphcTensor {
  GraphcDType dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data; /* aligned to the element type; kernels use it in place if aligned to 16 */
  GraphcMemory memory;
} GraphcTensor;

/* ---- Models: the code, and one copy of the weights ---- */

typedef struct GraphcModel GraphcModel;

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

/* Loads the code and uploads the weights. `ordinal` says which GPU. */
GraphcStatus graphc_model_load(const char* folder, GraphcDevice device, int32_t ordinal,
                               GraphcModel** model);
/* Takes NULL too. The model's sessions and buffers stay usable. */
void graphc_model_free(GraphcModel* model);
/* "cuda", "sim" or "cpu". */
const char* graphc_model_device(const GraphcModel* model);
int32_t graphc_model_count(const GraphcModel* model, GraphcRole role);
GraphcStatus graphc_model_describe(const GraphcModel* model, GraphcRole role, int32_t index,
                                   GraphcTensorInfo* info);

/* Both ends are allowed. `most` is INT64_MAX where there is no bound. */
typedef struct GraphcRange {
  int64_t least;
  int64_t most;
} GraphcRange;

/* The bounds on one axis of a tensor. Not every size between them need fit the other axes. */
GraphcStatus graphc_model_axis_range(const GraphcModel* model, GraphcRole role, int32_t index,
                                     int32_t axis, GraphcRange* range);
/* The bounds on a batch: a size that is the first axis of every output and of every input without a
 * default, and on which none of their other axes depends. If there is none, the error names the
 * tensor. Whether the model keeps the rows apart is for you to know. */
GraphcStatus graphc_model_batch_range(const GraphcModel* model, GraphcRange* range);

/* Takes the weights of the artifact in `folder`, which `graphc refit` made from this model's.
 * Runs that have started keep the old weights, and later runs of every session use the new ones.
 * States keep their values. After a failure the model is as it was. */
GraphcStatus graphc_model_replace_weights(GraphcModel* model, const char* folder);

/* ---- Buffers: memory for callers who do not link CUDA themselves ---- */

typedef struct GraphcBuffer GraphcBuffer;

/* Uninitialized, and aligned to 128 bytes. Beside a GPU, host memory is pinned. */
GraphcStatus graphc_buffer_create(const GraphcModel* model, GraphcMemory memory, size_t bytes,
                                  GraphcBuffer** buffer);
/* Takes NULL too. No run may still be using it. */
void graphc_buffer_free(GraphcBuffer* buffer);
void* graphc_buffer_data(const GraphcBuffer* buffer);

/* ---- Copiers: between the host and any GPUs. One belongs to one thread at a time. ---- */

typedef struct GraphcCopier GraphcCopier;

enum { GRAPHC_HOST = -1 /* in place of a GPU's ordinal */ };

/* It needs no driver until a copy names a GPU. */
GraphcStatus graphc_copier_create(GraphcDevice device, GraphcCopier** copier);
/* Takes NULL too. Waits for the copies first. */
void graphc_copier_free(GraphcCopier* copier);
/* `from` must be complete, and must not overlap `to`. Copies run in any order, and both ends must
 * last until graphc_copier_wait() returns. */
GraphcStatus graphc_copier_start(GraphcCopier* copier, void* to, int32_t to_gpu, const void* from,
                                 int32_t from_gpu, size_t bytes);
GraphcStatus graphc_copier_wait(GraphcCopier* copier);

/* ---- Sessions: a stream, working memory and states ---- */

typedef struct GraphcSession GraphcSession;

GraphcStatus graphc_session_create(const GraphcModel* model, GraphcSession** session);
/* Takes NULL too. Waits for the session's work first. */
void graphc_session_free(GraphcSession* session);
/* Threads for host kernels; 0, the default, is one for each core. The simulator takes the number
 * too, for the whole process. */
GraphcStatus graphc_session_set_threads(GraphcSession* session, int32_t threads);
/* The bytes that the session holds for intermediates, outputs and states. Weights are the model's.
 */
GraphcStatus graphc_session_memory(const GraphcSession* session, GraphcMemory memory,
                                   int64_t* bytes);
/* Bounds their sum over both kinds of memory. A call that would pass the limit fails as if the
 * memory had run out, and so does this one if it is passed already. INT64_MAX is the default. */
GraphcStatus graphc_session_set_memory_limit(GraphcSession* session, int64_t bytes);

/* Every run reads `tensor->data` afresh, and never writes it, so it must last until the input is
 * set again and the runs that use it have finished. It may be another session's output. An output
 * of this session is copied now, within the memory that it is in. */
GraphcStatus graphc_session_set_input(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor);
/* Forgets the inputs that were set. Those that have a default take it again. */
GraphcStatus graphc_session_clear_inputs(GraphcSession* session);
/* Says where later runs put an output: in the `bytes` bytes at `data`, or, if `data` is NULL, in
 * the session's own memory of that kind. At first each output is in the session's host memory. */
GraphcStatus graphc_session_bind_output(GraphcSession* session, int32_t index, GraphcMemory memory,
                                        void* data, size_t bytes);
/* The shape that the inputs now set will give an output, with -1 for a size that depends on their
 * values. `shape` has room for the output's rank. */
GraphcStatus graphc_session_output_shape(GraphcSession* session, int32_t index, int64_t* shape);

/* Runs on the session's own stream, and returns when the outputs are ready. Inputs on the device
 * must be complete before the call, or be written in a stream that the session follows. */
GraphcStatus graphc_session_run(GraphcSession* session);
/* Runs after the work that is in `stream`, a CUstream or cudaStream_t; NULL is the default stream.
 * Outputs on the device are ready for later work in that stream. The call waits only if the host
 * needs a result, such as an output in host memory. A cpu artifact ignores `stream`. */
GraphcStatus graphc_session_run_on_stream(GraphcSession* session, void* stream);
/* Makes the session's later runs and copies start after the work that is now in `stream`, which may
 * still be writing an input or a state's new value. It does not wait. A cpu artifact ignores it. */
GraphcStatus graphc_session_follow_stream(GraphcSession* session, void* stream);
/* Waits for runs on a stream, and reports bad data that they met, such as an index out of range.
 * Without this call, a later run reports it. */
GraphcStatus graphc_session_wait(GraphcSession* session);

/* Where the latest run put an output. The shape, and data in the session's own memory, last until
 * the session runs again or is freed. */
GraphcStatus graphc_session_output(const GraphcSession* session, int32_t index,
                                   GraphcTensor* tensor);

/* Where a state lives. For a model's own buffer, the pointers last as long as the session, and runs
 * change the data. For a state that --carry made, they show its used part, which may take a copy,
 * and last until the states next change.
 * A failed run leaves the states as they were, unless it had begun to overwrite one. Then this call
 * and later runs are refused until that state is set or reset. */
GraphcStatus graphc_session_state(const GraphcSession* session, const char* name,
                                  GraphcTensor* tensor);
/* Only its shape, with 0 for the sizes that no run has given it yet. `shape` has room for the
 * state's rank. */
GraphcStatus graphc_session_state_shape(const GraphcSession* session, const char* name,
                                        int64_t* shape);
/* Copies `tensor` into a state. A carried state takes any shape that the model allows. */
GraphcStatus graphc_session_set_state(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor);
/* Gives every state its first value again. One that grows becomes empty. */
GraphcStatus graphc_session_reset_states(GraphcSession* session);
/* Cuts a state that grows back to its first `length` entries. If `name` is NULL, it cuts back every
 * state that counts steps, as if the later steps had not been run. */
GraphcStatus graphc_session_truncate_states(GraphcSession* session, const char* name,
                                            int64_t length);

enum { GRAPHC_BATCH_AXIS = -1 /* the one that a state shares with the inputs */ };

/* Row i of each state becomes what row rows[i] was, as a beam search needs. Rows may be repeated or
 * left out, and `count` is the new size of the batch. */
GraphcStatus graphc_session_reorder_states(GraphcSession* session, const int64_t* rows,
                                           size_t count, int32_t axis);

/* Copies a tensor, such as an output or a state, to the `bytes` bytes at `data`. It waits for the
 * session's runs first, and for the copy afterwards. */
GraphcStatus graphc_session_copy(GraphcSession* session, const GraphcTensor* tensor,
                                 GraphcMemory memory, void* data, size_t bytes);

/* What the latest run did. New counters are only ever added at the end. */
typedef struct GraphcRunStats {
  int64_t kernel_launches;
  int64_t graph_launches;
  int64_t graph_captures;
  int64_t synchronizations;
  int64_t allocations;
  int64_t host_to_device_bytes;
  int64_t device_to_host_bytes;
  int64_t device_to_device_bytes;
  int64_t host_to_host_bytes;
} GraphcRunStats;

/* `size` is sizeof(GraphcRunStats), so that an older program works with a newer library. */
GraphcStatus graphc_session_stats(const GraphcSession* session, GraphcRunStats* stats, size_t size);

#ifdef __cplusplus
}
#endif
