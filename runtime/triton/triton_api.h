// As much of Triton's C interface as the backend uses. The server has these functions, and the
// loader binds them when it opens the backend.
#pragma once

#include <cstddef>
#include <cstdint>

struct TRITONSERVER_Error;
struct TRITONSERVER_Message;
struct TRITONSERVER_Metric;
struct TRITONSERVER_MetricFamily;
struct TRITONSERVER_Parameter;
struct TRITONBACKEND_Backend;
struct TRITONBACKEND_Input;
struct TRITONBACKEND_Model;
struct TRITONBACKEND_ModelInstance;
struct TRITONBACKEND_Output;
struct TRITONBACKEND_Request;
struct TRITONBACKEND_Response;

namespace graphc::triton {

// A server of the same major version and no lower minor one has all that is below.
inline constexpr uint32_t kApiMajor = 1;
inline constexpr uint32_t kApiMinor = 19;
inline constexpr uint32_t kConfigVersion = 1;

enum class DataType : int {
  kBool = 1,
  kU8,
  kU16,
  kU32,
  kU64,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kF32,
  kF64,
  kBf16 = 14,
};
enum class MemoryType : int { kHost, kPinned, kGpu };
enum class InstanceKind : int { kCpu = 1, kGpu, kModel };
enum class ErrorCode : int { kInternal = 1, kInvalidArgument = 3, kUnavailable, kUnsupported };
enum class LogLevel : int { kInfo, kWarning, kError };
enum class MetricKind : int { kCounter, kGauge };
enum class ParameterType : int { kString };

// Flags.
inline constexpr uint32_t kSequenceStart = 1;
inline constexpr uint32_t kSequenceEnd = 2;
inline constexpr uint32_t kReleaseAll = 1;
inline constexpr uint32_t kFinalResponse = 1;

// Null for success. Otherwise the receiver deletes it.
using Status = TRITONSERVER_Error*;

extern "C" {

Status TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);

Status TRITONSERVER_ErrorNew(ErrorCode, const char* message);
ErrorCode TRITONSERVER_ErrorCode(Status);
const char* TRITONSERVER_ErrorMessage(Status);
void TRITONSERVER_ErrorDelete(Status);
Status TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* message);

Status TRITONSERVER_MessageNewFromSerializedJson(TRITONSERVER_Message**, const char* text,
                                                 size_t bytes);
Status TRITONSERVER_MessageSerializeToJson(TRITONSERVER_Message*, const char** text, size_t* bytes);
Status TRITONSERVER_MessageDelete(TRITONSERVER_Message*);

// A family must outlive its metrics. Those of equal labels share one value.
Status TRITONSERVER_MetricFamilyNew(TRITONSERVER_MetricFamily**, MetricKind, const char* name,
                                    const char* help);
Status TRITONSERVER_MetricFamilyDelete(TRITONSERVER_MetricFamily*);
Status TRITONSERVER_MetricNew(TRITONSERVER_Metric**, TRITONSERVER_MetricFamily*,
                              const TRITONSERVER_Parameter** labels, uint64_t count);
Status TRITONSERVER_MetricIncrement(TRITONSERVER_Metric*, double amount);
Status TRITONSERVER_MetricDelete(TRITONSERVER_Metric*);
TRITONSERVER_Parameter* TRITONSERVER_ParameterNew(const char* name, ParameterType,
                                                  const void* value);
void TRITONSERVER_ParameterDelete(TRITONSERVER_Parameter*);

// The backend's message stays the server's.
Status TRITONBACKEND_BackendConfig(TRITONBACKEND_Backend*, TRITONSERVER_Message**);
Status TRITONBACKEND_BackendState(TRITONBACKEND_Backend*, void**);
Status TRITONBACKEND_BackendSetState(TRITONBACKEND_Backend*, void*);

Status TRITONBACKEND_ModelBackend(TRITONBACKEND_Model*, TRITONBACKEND_Backend**);
Status TRITONBACKEND_ModelName(TRITONBACKEND_Model*, const char**);
Status TRITONBACKEND_ModelVersion(TRITONBACKEND_Model*, uint64_t*);
Status TRITONBACKEND_ModelRepository(TRITONBACKEND_Model*, int* kind, const char** folder);
Status TRITONBACKEND_ModelAutoCompleteConfig(TRITONBACKEND_Model*, bool*);
// The caller deletes the message of either.
Status TRITONBACKEND_ModelConfig(TRITONBACKEND_Model*, uint32_t version, TRITONSERVER_Message**);
Status TRITONBACKEND_ModelSetConfig(TRITONBACKEND_Model*, uint32_t version, TRITONSERVER_Message*);
Status TRITONBACKEND_ModelState(TRITONBACKEND_Model*, void**);
Status TRITONBACKEND_ModelSetState(TRITONBACKEND_Model*, void*);

Status TRITONBACKEND_ModelInstanceModel(TRITONBACKEND_ModelInstance*, TRITONBACKEND_Model**);
Status TRITONBACKEND_ModelInstanceKind(TRITONBACKEND_ModelInstance*, InstanceKind*);
Status TRITONBACKEND_ModelInstanceDeviceId(TRITONBACKEND_ModelInstance*, int32_t*);
Status TRITONBACKEND_ModelInstanceState(TRITONBACKEND_ModelInstance*, void**);
Status TRITONBACKEND_ModelInstanceSetState(TRITONBACKEND_ModelInstance*, void*);
// Times are nanoseconds of the steady clock.
Status TRITONBACKEND_ModelInstanceReportStatistics(TRITONBACKEND_ModelInstance*,
                                                   TRITONBACKEND_Request*, bool succeeded,
                                                   uint64_t start, uint64_t run_start,
                                                   uint64_t run_end, uint64_t end);
Status TRITONBACKEND_ModelInstanceReportBatchStatistics(TRITONBACKEND_ModelInstance*, uint64_t rows,
                                                        uint64_t start, uint64_t run_start,
                                                        uint64_t run_end, uint64_t end);

Status TRITONBACKEND_RequestFlags(TRITONBACKEND_Request*, uint32_t*);
// Each fails for an identifier of the other type.
Status TRITONBACKEND_RequestCorrelationId(TRITONBACKEND_Request*, uint64_t*);
Status TRITONBACKEND_RequestCorrelationIdString(TRITONBACKEND_Request*, const char**);
Status TRITONBACKEND_RequestInputCount(TRITONBACKEND_Request*, uint32_t*);
Status TRITONBACKEND_RequestInputByIndex(TRITONBACKEND_Request*, uint32_t, TRITONBACKEND_Input**);
Status TRITONBACKEND_RequestOutputCount(TRITONBACKEND_Request*, uint32_t*);
Status TRITONBACKEND_RequestOutputName(TRITONBACKEND_Request*, uint32_t, const char**);
// The inputs' memory goes with it.
Status TRITONBACKEND_RequestRelease(TRITONBACKEND_Request*, uint32_t flags);

Status TRITONBACKEND_InputProperties(TRITONBACKEND_Input*, const char** name, DataType*,
                                     const int64_t** shape, uint32_t* rank, uint64_t* bytes,
                                     uint32_t* pieces);
Status TRITONBACKEND_InputBuffer(TRITONBACKEND_Input*, uint32_t piece, const void** data,
                                 uint64_t* bytes, MemoryType*, int64_t* gpu);

Status TRITONBACKEND_ResponseNew(TRITONBACKEND_Response**, TRITONBACKEND_Request*);
Status TRITONBACKEND_ResponseOutput(TRITONBACKEND_Response*, TRITONBACKEND_Output**,
                                    const char* name, DataType, const int64_t* shape,
                                    uint32_t rank);
// The last two go in as a wish, and come back as what the server chose.
Status TRITONBACKEND_OutputBuffer(TRITONBACKEND_Output*, void** data, uint64_t bytes, MemoryType*,
                                  int64_t* gpu);
// Takes the response, but not the error.
Status TRITONBACKEND_ResponseSend(TRITONBACKEND_Response*, uint32_t flags, Status error);

}  // extern "C"

}  // namespace graphc::triton
