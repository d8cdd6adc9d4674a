// The exceptions that kbest throws, and how their messages are built.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace kbest {

// The base of every exception from kbest.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// The call or its data was wrong.
class InvalidArgument : public Error {
public:
    using Error::Error;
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

void AppendNumber(std::string& text, double number);

template <class T>
void AppendPart(std::string& text, const T& part) {
    if constexpr (std::is_same_v<T, char>) {
        text += part;
    } else if constexpr (std::is_integral_v<T>) {
        text += std::to_string(part);
    } else if constexpr (std::is_enum_v<T>) {
        text += std::to_string(static_cast<std::underlying_type_t<T>>(part));
    } else if constexpr (std::is_floating_point_v<T>) {
        AppendNumber(text, static_cast<double>(part));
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
