// The part of an .npy file that comes before its elements.
#pragma once

#include <kbest/dtype.h>
#include <kbest/shape.h>

#include <cstddef>
#include <iosfwd>
#include <string>

namespace kbest::npy {

struct Header {
    TENSOR_DATA_TYPE dataType = X_FLOAT;
    bool isSwapped = false;  // the byte order is not this machine's
    bool isFortranOrder = false;
    Shape shape;
};

// Throws IOError with only the cause: the caller adds the file's name.
Header ReadHeader(std::istream& in);

// For C order and this machine's byte order. NumPy must have the type.
std::string FormatHeader(TENSOR_DATA_TYPE type, const Shape& shape);

// Returns how many bytes there were, up to `count`. Throws IOError if reading fails.
std::size_t ReadUpTo(std::istream& in, void* buffer, std::size_t count);

}  // namespace kbest::npy
