// Turns the C structs of one call into C++ values.
#pragma once

#include <kbest/c_api.h>
#include <kbest/context.h>
#include <kbest/error.h>
#include <kbest/xtensor.h>

#include <array>
#include <cstddef>
#include <forward_list>
#include <memory_resource>
#include <optional>

#include "status.h"

namespace kbest::capi {

// Its messages name the C function and the argument. The tensors that it returns live as long as it does.
class Arguments {
public:
    explicit Arguments(const char* function) : function_(function) {}

    const char* Function() const { return function_; }

    // `given`, whatever header it was compiled with, over `defaults`. Null gives the defaults.
    template <class Struct>
    Struct Read(const Struct* given, Struct defaults, const char* name) const {
        if (given != nullptr) CopyKnownFields(given, &defaults, sizeof(Struct), name);
        if constexpr (requires { defaults.reserved; }) CheckReserved(defaults.reserved, name);
        return defaults;
    }

    XTensor* Tensor(const kbest_tensor* given, const char* name);
    // Null for null.
    XTensor* OptionalTensor(const kbest_tensor* given, const char* name);
    Context ContextOn(int devID, const kbest_context* given) const;

    template <class T>
    T& NotNull(T* given, const char* name) const {
        if (given == nullptr) Fail(name, " is NULL");
        return *given;
    }

    // The parts of `name` are joined only for a message.
    template <class... Parts>
    TENSOR_DATA_TYPE Type(kbest_dtype given, const Parts&... name) const {
        constexpr auto kLastType = std::ssize(kAllDataTypes) - 1;
        if (given < 0 || given > kLastType)
            Fail(name..., " is ", given, " but must be in [0, ", kLastType, "]");
        return static_cast<TENSOR_DATA_TYPE>(given);
    }

    template <class... Parts>
    [[noreturn]] void Fail(const Parts&... parts) const {
        throw InvalidArgument(MakeMessage(function_, ": ", parts...));
    }

private:
    void CopyKnownFields(const void* given, void* known, std::size_t knownSize, const char* name) const;
    void CheckReserved(int reserved, const char* name) const;

    const char* function_;
    std::array<std::byte, 16 * sizeof(XTensor)> room_;  // enough for a usual call, which so allocates nothing
    std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size(), std::pmr::new_delete_resource()};
    std::pmr::forward_list<XTensor> tensors_{&memory_};
};

template <class T = std::uint64_t, template <class> class Optional = std::optional>
Optional<T> UnlessUnset(std::uint64_t number) {
    if (number == KBEST_UNSET) return {};
    return static_cast<T>(number);
}

// The body of a C function: runs work(arguments), and turns an exception into a status.
template <class Work>
kbest_status Guarded(const char* function, const Work& work) noexcept {
    try {
        Arguments arguments(function);
        work(arguments);
        return KBEST_OK;
    } catch (...) {
        return ReportException();
    }
}

}  // namespace kbest::capi
