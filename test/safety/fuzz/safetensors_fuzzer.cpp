// libFuzzer's entry for the safetensors reader, and so for the JSON reader under it. Any bytes must give an
// IOError with a short, printable message, or tensors that hold exactly the bytes after the header.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "folder/json.h"
#include "folder/safetensors.h"

namespace kbest::test::safetensors_fuzzer {

using namespace translate;

void Require(bool holds, const char* claim) {
    if (!holds) throw std::logic_error(claim);
}

std::shared_ptr<const File> FileOf(std::string_view bytes) {
    static const int descriptor = memfd_create("fuzzed", 0);
    Require(ftruncate(descriptor, 0) == 0 &&
                pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
            "the input is written");
    return std::make_shared<const File>(MakeMessage("/proc/self/fd/", descriptor));
}

void CheckLoads(const StoredTensor& stored, std::string_view bytes) {
    const XTensor tensor = Load(stored);
    Require(tensor.GetShape() == stored.shape, "a tensor has its entry's shape");
    const std::string_view loaded(static_cast<const char*>(tensor.data), tensor.GetDataSizeInChar());
    if (stored.type->widen == nullptr) return Require(loaded == bytes, "a tensor has its own bytes");
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        Require(tensor.Data<Float16>()[i].bits == stored.type->widen(bytes[i]).bits, "each byte is widened");
    }
}

void Check(std::string_view bytes) {
    std::vector<StoredTensor> tensors;
    std::int64_t budget = kMaxJsonBytes;
    try {
        tensors = ListSafetensors(FileOf(bytes), budget);
    } catch (const IOError& error) {
        const std::string_view message = error.what();
        const auto isPrintable = [](char letter) { return letter >= ' ' && letter <= '~'; };
        return Require(message.size() < 1000 && std::ranges::all_of(message, isPrintable),
                       "the message is fit to show");
    }
    std::int64_t end = 8 + kMaxJsonBytes - budget;
    for (const StoredTensor& stored : tensors) {
        Require(stored.offset == end, "the tensors follow one another");
        if (stored.type->isFloat) CheckLoads(stored, bytes.substr(end, stored.Bytes()));
        end += stored.Bytes();
    }
    Require(end == std::ssize(bytes), "the tensors fill the file");
}

}  // namespace kbest::test::safetensors_fuzzer

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    kbest::test::safetensors_fuzzer::Check({reinterpret_cast<const char*>(data), size});
    return 0;
}
