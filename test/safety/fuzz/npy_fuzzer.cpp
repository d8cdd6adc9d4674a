// libFuzzer's entry for the .npy reader. Any bytes must give an IOError or a tensor, the same one from a file
// and from a pipe, and that tensor must survive being written and read again.
#include <kbest/error.h>
#include <kbest/npy.h>

#include <cstdint>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

#include "support/npy_bytes.h"

namespace kbest::test::npy_fuzzer {

// The array as kbest writes it, or nothing if it is refused.
std::optional<std::string> Rewrite(std::streambuf&& bytes) {
    std::istream in(&bytes);
    std::optional<XTensor> tensor;
    try {
        tensor = ReadNpy(in);
    } catch (const IOError&) {
        return std::nullopt;
    }
    std::ostringstream out;
    WriteNpy(out, *tensor);
    return out.str();
}

void Check(std::string bytes) {
    const std::optional<std::string> written = Rewrite(std::stringbuf(bytes));
    if (written != Rewrite(Pipe(bytes))) throw std::logic_error("a file and a pipe are read differently");
    if (written && written != Rewrite(std::stringbuf(*written)))
        throw std::logic_error("a round trip differs");
}

}  // namespace kbest::test::npy_fuzzer

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    kbest::test::npy_fuzzer::Check({data, data + size});
    return 0;
}
