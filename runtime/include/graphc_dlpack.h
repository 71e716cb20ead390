/* Conversions between GraphcTensor and DLPack's DLTensor, of any version from 0.6 on. Neither
 * copies or owns anything: the result points to the shape and the data of its source. */
#pragma once

#include <dlpack/dlpack.h>

#include "graphc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Refuses a tensor that is not dense and row-major, or is on a device other than the model's. */
GraphcStatus graphc_tensor_from_dlpack(const GraphcModel* model, const DLTensor* source,
                                       GraphcTensor* tensor);
/* The simulator's memory is kDLExtDev, so that no other library takes it for a GPU's. The strides
 * are NULL, which means dense and row-major. */
GraphcStatus graphc_tensor_to_dlpack(const GraphcModel* model, const GraphcTensor* source,
                                     DLTensor* tensor);

#ifdef __cplusplus
}
#endif
