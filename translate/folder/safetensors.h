// The safetensors format: the length of a JSON header in 8 bytes, that header, and then the tensors' bytes.
#pragma once

#include <kbest/xtensor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "folder/file.h"

namespace kbest::translate {

// A type of the format. Only a float type can be loaded.
struct StoredType {
    std::string_view name;
    int bytes;
    bool isFloat = false;
    TENSOR_DATA_TYPE loadedAs = X_FLOAT;
    Float16 (*widen)(std::uint8_t) = nullptr;  // for an 8-bit float, which no XTensor holds
};

// A tensor that is known to lie within its file, and has not been read.
struct StoredTensor {
    std::string name;
    const StoredType* type;
    Shape shape;
    std::shared_ptr<const File> file;
    std::int64_t offset;  // from the start of the file

    std::int64_t Bytes() const { return shape.ElementCount() * type->bytes; }
};

// Reads and checks the header alone. Its length comes off `headerBudget`, which a folder's files share.
std::vector<StoredTensor> ListSafetensors(const std::shared_ptr<const File>& file,
                                          std::int64_t& headerBudget);

// Maps the tensor, or copies one that is not aligned or has 8-bit floats. Either way its memory goes when it
// does.
XTensor Load(const StoredTensor& stored);

bool AreIdentical(const StoredTensor& first, const StoredTensor& second);

}  // namespace kbest::translate
