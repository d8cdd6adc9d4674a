// NumPy's .npy files.
#pragma once

#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/xtensor.h>

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace KBEST_EXPORT kbest {

// Reads format 1, 2 or 3, in C or Fortran order and either byte order, into a contiguous tensor on `devID`.
// A file that cannot be read throws IOError, which names the file and the cause.
XTensor ReadNpy(const std::filesystem::path& path, int devID = -1);
// Reads one array and leaves the stream just after it. `name` is for messages.
XTensor ReadNpy(std::istream& in, int devID = -1, const std::string& name = "the stream");

// Writes any view on any device in C order. NumPy has no bfloat16, so that is written as float32, which holds
// each value exactly. A failed write throws IOError and leaves an existing file whole.
void WriteNpy(const std::filesystem::path& path, InputTensor tensor);
void WriteNpy(std::ostream& out, InputTensor tensor);

struct NpyOutput {
    std::filesystem::path path;
    std::reference_wrapper<const XTensor> tensor;
};

// Writes all of the files or, if one fails, changes none: WriteNpy({{"a.npy", a}, {"b.npy", b}}).
// Two names of one file throw InvalidArgument.
void WriteNpy(const std::vector<NpyOutput>& outputs);

}  // namespace kbest
