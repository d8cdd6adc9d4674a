#include <kbest/error.h>
#include <kbest/log.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "gpu/backend.h"

namespace kbest::detail {
namespace {

// By number, since older toolkits lack some of the names.
constexpr int kCudaOutOfMemory = 2;
constexpr int kStickyStatuses[] = {
    214,  // ECCUncorrectable
    226,  // Contained
    700,  // IllegalAddress
    702,  // LaunchTimeout
    710,  // Assert
    714,  // HardwareStackError
    715,  // IllegalInstruction
    716,  // MisalignedAddress
    717,  // InvalidAddressSpace
    718,  // InvalidPc
    719,  // LaunchFailure
    721,  // TensorMemoryLeak
    810,  // MpsClientTerminated
    911,  // ExternalDevice
};

}  // namespace

void ThrowCudaError(int status, const char* what) {
    const bool sticky = std::ranges::count(kStickyStatuses, status) != 0;
    const std::string message = MakeMessage(what, ": ", gpu::TakeError(status),
                                            sticky ? "; the GPU is unusable until the process restarts" : "");
    Log(LogLevel::Error, message);
    if (status == kCudaOutOfMemory) throw OutOfMemory(message);
    throw DeviceFault(message, status, sticky);
}

void AppendNumber(std::string& text, double number) {
    char digits[32];
    text.append(digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr);
}

}  // namespace kbest::detail
