// The exceptions that kbest throws, and how their messages are built.
#pragma once

#include <kbest/export.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace KBEST_EXPORT kbest {

// The base of every exception from kbest.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// The call was wrong, and nothing has changed, unless this is a BadData.
class InvalidArgument : public Error {
public:
    using Error::Error;
};

// What can be wrong with a row's data. An entry of a `status` output is one of these.
enum FaultKind : int {
    kFaultNone = 0,
    kFaultRowLength = 1,  // a row length outside [0, n]
    kFaultIndex = 2,      // an index or a word outside its axis
    kFaultScore = 3,      // a NaN or +inf among logits or beam scores, or nothing but -inf to sample from
    kFaultSetting = 4,    // a row's own sampling setting out of range
};

// The call was right, but some of its data was not. It has run to its end: every other row has its result,
// and a bad row has the one that its operator defines.
class BadData : public InvalidArgument {
public:
    // The two names must last for ever, as string literals do.
    BadData(const std::string& message, const char* op, const char* argument, FaultKind kind,
            std::int64_t row)
        : InvalidArgument(message), op_(op), argument_(argument), kind_(kind), row_(row) {}

    // "Sample"
    const char* Operator() const noexcept { return op_; }
    // The parameter or option that held the bad data: "logits", "topPs".
    const char* Argument() const noexcept { return argument_; }
    FaultKind Kind() const noexcept { return kind_; }
    // The first bad row or sentence: its offset, in row-major order, in the operator's `status`.
    std::int64_t Row() const noexcept { return row_; }

private:
    const char* op_;
    const char* argument_;
    FaultKind kind_;
    std::int64_t row_;
};

// A pool's cap, the host or the GPU has no room. The call can be tried again.
class OutOfMemory : public Error {
public:
    using Error::Error;
};

// A file could not be read or written.
class IOError : public Error {
public:
    using Error::Error;
};

// CUDA reported a failure.
class DeviceFault : public Error {
public:
    DeviceFault(const std::string& message, int status, bool sticky)
        : Error(message), status_(status), sticky_(sticky) {}

    // The cudaError_t.
    int Status() const noexcept { return status_; }
    // After a sticky fault the GPU is unusable until the process restarts.
    bool IsSticky() const noexcept { return sticky_; }

private:
    int status_;
    bool sticky_;
};

namespace detail {

[[noreturn]] void ThrowCudaError(int status, const char* what);

void AppendNumber(std::string& text, double number, bool isFloat);

template <class T>
void AppendPart(std::string& text, const T& part) {
    if constexpr (std::is_same_v<T, char>) {
        text += part;
    } else if constexpr (std::is_integral_v<T>) {
        text += std::to_string(part);
    } else if constexpr (std::is_enum_v<T>) {
        text += std::to_string(static_cast<std::underlying_type_t<T>>(part));
    } else if constexpr (std::is_floating_point_v<T>) {
        AppendNumber(text, static_cast<double>(part), std::is_same_v<T, float>);
    } else {
        text += std::string_view(part);
    }
}

}  // namespace detail

// Joins strings, characters and numbers: throw InvalidArgument(MakeMessage("TopK: k is ", k)).
template <class... Parts>
std::string MakeMessage(const Parts&... parts) {
    std::string text;
    (detail::AppendPart(text, parts), ...);
    return text;
}

// Does nothing if `status`, a cudaError_t, is success. Otherwise it clears CUDA's last error and throws
// OutOfMemory or DeviceFault, with a message that starts with `what`.
inline void CheckCuda(int status, const char* what) {
    if (status != 0) detail::ThrowCudaError(status, what);
}

}  // namespace kbest
