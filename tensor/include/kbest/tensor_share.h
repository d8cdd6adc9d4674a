// A tensor that shares the ownership of a caller's memory, such as part of a mapped file.
#pragma once

#include <kbest/export.h>
#include <kbest/xtensor.h>

#include <memory>

namespace KBEST_EXPORT kbest {

// As WrapTensor of const memory, but the tensor and its views keep `data` alive.
XTensor ShareTensor(const std::shared_ptr<const void>& data, const Shape& shape, TENSOR_DATA_TYPE type,
                    int devID = -1);

}  // namespace kbest
