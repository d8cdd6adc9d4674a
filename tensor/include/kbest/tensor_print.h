// Tensors and their elements as text.
#pragma once

#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <iosfwd>
#include <string>

namespace KBEST_EXPORT kbest {

struct PrintOptions {
    std::int64_t maxElements = 1000;  // a larger tensor is abridged
    int edgeItems = 3;                // what an abridged axis shows at each end
};

// The type, shape and device on one line, then the elements in nested brackets.
std::string ToString(InputTensor tensor, const PrintOptions& options = {});
std::ostream& operator<<(std::ostream& out, const XTensor& tensor);

// The element at a row-major offset, in the fewest digits that read back as the same value of its type.
std::string ElementToString(InputTensor tensor, std::int64_t offset);

}  // namespace kbest
