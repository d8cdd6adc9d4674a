#include "dtypes.h"

#include <array>
#include <map>

#include "arguments.h"

namespace kbest::python {

std::optional<TENSOR_DATA_TYPE> TypeOf(nb::dlpack::dtype dtype) {
    using Code = nb::dlpack::dtype_code;
    if (dtype.lanes != 1) return std::nullopt;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        const Code floating = type == X_BFLOAT16 ? Code::Bfloat : Code::Float;
        const Code integer = IsUnsigned(type) ? Code::UInt : Code::Int;
        const Code code = type == X_BOOL ? Code::Bool : IsInteger(type) ? integer : floating;
        if (dtype.code == static_cast<std::uint8_t>(code) && dtype.bits == 8 * UnitSize(type)) return type;
    }
    return std::nullopt;
}

std::optional<TENSOR_DATA_TYPE> TypeOf(std::string_view name) {
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        if (name == DataTypeName(type)) return type;
    }
    return std::nullopt;
}

nb::handle NameOf(TENSOR_DATA_TYPE type) {
    static const auto kNames = [] {
        std::array<nb::handle, std::size(kAllDataTypes)> names;
        for (const TENSOR_DATA_TYPE one : kAllDataTypes) names.at(one) = Interned(DataTypeName(one));
        return names;
    }();
    return kNames[type];
}

const char* TypesTakenBy(std::string_view op, std::string_view argument) {
    constexpr const char* kAll = "float16, bfloat16, float32, float64, bool or an integer type";
    constexpr const char* kLogits = "float32, float16 or bfloat16";
    constexpr const char* kReals = "float32, float16, bfloat16 or float64";
    constexpr const char* kNumbers = "float32, float16, bfloat16, float64, int32 or int64";
    constexpr const char* kIndices = "int32 or int64";
    constexpr const char* kTokens = "int8, int32 or int64";
    constexpr const char* kFlags = "bool, int8, int32 or int64";
    constexpr const char* kCounters = "int32, int64, uint32 or uint64";
    static const std::map<std::string_view, const char*> kByArgument = {
        {"additions", kNumbers},
        {"allowed_tokens", "int32 or uint32"},
        {"banned_tokens", kTokens},
        {"beam_scores", "float32"},
        {"bias", kReals},
        {"ended", kFlags},
        {"epsilon", kNumbers},
        {"finished", kFlags},
        {"forced_tokens", kTokens},
        {"frequency_penalty", kNumbers},
        {"hidden", kReals},
        {"indices", kIndices},
        {"lengths", kIndices},
        {"logit_bias", kLogits},
        {"logits", kLogits},
        {"min_p", kNumbers},
        {"next_offsets", kCounters},
        {"presence_penalty", kNumbers},
        {"repeated_tokens", kTokens},
        {"repetition_penalty", kNumbers},
        {"seed", kCounters},
        {"slots", kIndices},
        {"status", kIndices},
        {"temperature", kNumbers},
        {"tokens", kIndices},
        {"top_k", kIndices},
        {"top_p", kNumbers},
        {"weight", kReals},
    };
    if (argument == "offset") return op == "sample" ? kCounters : kIndices;
    if (op == "cumsum") return "float32, float16, bfloat16, float64, int8, int32 or int64";
    if (op.ends_with("softmax")) return kReals;
    const auto found = kByArgument.find(argument);
    return found != kByArgument.end() ? found->second : kAll;
}

}  // namespace kbest::python
