// The single checks that operators share. Each throws InvalidArgument in `op`'s name, and a check that passes
// allocates nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/error.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <span>

namespace kbest::core {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const char* op, const Parts&... parts) {
    throw InvalidArgument(MakeMessage(op, ": ", parts...));
}

// A tensor, and what messages call it: "the input".
struct Named {
    const XTensor* tensor = nullptr;
    const char* name = nullptr;
};

inline void CheckAtLeast(const char* op, const char* name, std::int64_t value, std::int64_t least) {
    if (value < least) Fail(op, name, " is ", value, " but must be at least ", least);
}

inline void CheckRange(const char* op, const char* name, std::int64_t value, std::int64_t least,
                       std::int64_t most) {
    if (value < least || value > most)
        Fail(op, name, " is ", value, " but must be in [", least, ", ", most, "]");
}

void CheckFinite(const char* op, const char* name, float value);
// Finite and above 0.
void CheckPositive(const char* op, const char* name, float value);

// The types that a tensor may have. An empty list allows all.
using Types = std::span<const TENSOR_DATA_TYPE>;

inline constexpr TENSOR_DATA_TYPE kIndexTypes[] = {X_INT, X_INT64};
inline constexpr TENSOR_DATA_TYPE kRealTypes[] = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE};
inline constexpr Types kFloatTypes = Types(kRealTypes).first(3);
inline constexpr Types kFloat32 = Types(kRealTypes).first(1);

void CheckType(const char* op, const char* name, TENSOR_DATA_TYPE type, Types types);
void CheckSameType(const char* op, Named a, Named reference);
void CheckShape(const char* op, Named a, const Shape& shape);

// That `a`, which is on devID, and the thing called `owner`, which is on ownDevID, share a device.
void CheckSameDevice(const char* op, const char* a, int devID, const char* owner, int ownDevID);
// That the context's pool and stream can serve the thing called `name`, which is on devID.
void CheckContext(const char* op, const Context& context, const char* name, int devID);

// For an option that types an output which the call makes. Given the caller's own output, which may be null,
// an option that is not at its default must agree with it.
void CheckTypeOption(const char* op, const char* option, TENSOR_DATA_TYPE wanted, Named output);

// Whether each position is the same element in both.
bool IsSameView(const XTensor& a, const XTensor& b);

}  // namespace kbest::core
