#include <kbest/error.h>
#include <kbest/npy.h>

#include <cstring>
#include <ostream>
#include <system_error>
#include <vector>

#include "chunks.h"
#include "npy/header.h"
#include "npy/output_file.h"

namespace kbest {
namespace {

using Bytes = std::span<const std::byte>;

std::vector<float> WidenBFloat16(Bytes bytes) {
    std::vector<float> wide(bytes.size() / sizeof(BFloat16));
    for (std::size_t i = 0; i < wide.size(); ++i) {
        BFloat16 narrow{};
        std::memcpy(&narrow, &bytes[i * sizeof narrow], sizeof narrow);
        wide[i] = ToFloat(narrow);
    }
    return wide;
}

// Passes the whole file to write(Bytes), a piece at a time.
template <class Write>
void Serialize(const XTensor& tensor, const Write& write) {
    const bool isWidened = tensor.dataType == X_BFLOAT16;
    const std::string header = npy::FormatHeader(isWidened ? X_FLOAT : tensor.dataType, tensor.GetShape());
    write(std::as_bytes(std::span(header)));
    ReadChunks(tensor, 0, [&](Bytes bytes, std::int64_t) {
        if (!isWidened) return write(bytes);
        const std::vector<float> wide = WidenBFloat16(bytes);
        write(std::as_bytes(std::span(wide)));
    });
}

}  // namespace

void WriteNpy(const std::filesystem::path& path, const XTensor& tensor) {
    tensor.CheckReadable("WriteNpy");
    try {
        npy::OutputFile file(path);
        Serialize(tensor, [&](Bytes bytes) { file.Write(bytes); });
        file.Commit();
    } catch (const std::system_error& error) {
        throw IOError(MakeMessage("WriteNpy: cannot write ", path.string(), ": ", error.code().message()));
    }
}

void WriteNpy(std::ostream& out, const XTensor& tensor) {
    tensor.CheckReadable("WriteNpy");
    Serialize(tensor, [&](Bytes bytes) {
        if (!out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush()) {
            throw IOError("WriteNpy: cannot write to the stream");
        }
    });
}

}  // namespace kbest
