// The bytes of .npy files, well formed or not.
#pragma once

#include <kbest/error.h>

#include <streambuf>
#include <string>

namespace kbest::test {

inline std::string NpyDict(const std::string& descr, const std::string& shape,
                           const char* fortran = "False") {
    return MakeMessage("{'descr': '", descr, "', 'fortran_order': ", fortran, ", 'shape': ", shape, ", }");
}

inline std::string NpyBytes(const std::string& dict, const std::string& data, char version = 1) {
    const std::size_t size = dict.size() + 1;
    std::string length = {static_cast<char>(size & 0xFF), static_cast<char>(size >> 8)};
    length.resize(version == 1 ? 2 : 4);
    return MakeMessage("\x93NUMPY", version, '\0', length, dict, '\n', data);
}

// A stream that cannot seek.
class Pipe : public std::streambuf {
public:
    explicit Pipe(std::string& bytes) { setg(bytes.data(), bytes.data(), bytes.data() + bytes.size()); }
};

}  // namespace kbest::test
