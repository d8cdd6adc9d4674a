#include "fold/frame.h"

#include <algorithm>
#include <string>

namespace kbest::fold {

Types SumTypes(const core::Call& call) {
    const TENSOR_DATA_TYPE input = call.Input().dataType;
    if (!HasKernels(input))
        call.Fail("the input is ", DataTypeName(input),
                  " but must have a float type, or be int8, int32 or int64");
    static constexpr TENSOR_DATA_TYPE kIntegers[] = {X_INT64, X_INT, X_INT8};
    static constexpr TENSOR_DATA_TYPE kHalf[] = {X_FLOAT16, X_FLOAT};
    static constexpr TENSOR_DATA_TYPE kBrainHalf[] = {X_BFLOAT16, X_FLOAT};
    if (IsInteger(input)) return {kIntegers, std::ranges::find(kIntegers, input) + 1};
    if (input == X_FLOAT16) return kHalf;
    if (input == X_BFLOAT16) return kBrainHalf;
    return OnlyType(input);
}

Types OnlyType(TENSOR_DATA_TYPE type) { return {std::ranges::find(kAllDataTypes, type), 1}; }

void RequireType(const core::Call& call, const char* name, TENSOR_DATA_TYPE type, Types types) {
    if (std::ranges::find(types, type) != types.end()) return;
    std::string names;
    for (const TENSOR_DATA_TYPE allowed : types)
        names.append(names.empty() ? "" : " or ").append(DataTypeName(allowed));
    call.Fail(name, " is ", DataTypeName(type), " but with an input of ", DataTypeName(call.Input().dataType),
              " it must be ", names);
}

void AddOutput(core::Call& call, XTensor* output, const OutputRule& rule) {
    const core::Target target = core::NewIfEmpty(output);
    const TENSOR_DATA_TYPE newType = rule.newType.value_or(rule.types.front());
    if (output != nullptr)
        RequireType(call, core::kOutputName, target.isNew ? newType : output->dataType, rule.types);
    call.Write(core::kOutput, target, core::kOutputName, rule.along, newType);
    if (rule.newType) core::CheckTypeOption(call.Op(), rule.typeOption, newType, {output, core::kOutputName});
}

}  // namespace kbest::fold
