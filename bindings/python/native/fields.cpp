#include "fields.h"

namespace kbest::python {
namespace {

constexpr const char* kOptionalArray = "SupportsDLPack | None";

constexpr auto kShowNumber = [](auto number) { return nb::cast(number); };

}  // namespace

template <>
Kind<bool> KindOf() {
    return {"bool", &Call::Flag, kShowNumber};
}
template <>
Kind<float> KindOf() {
    return {"float", &Call::Real, kShowNumber};
}
template <>
Kind<std::int64_t> KindOf() {
    return {"int", &Call::Int64, kShowNumber};
}
template <>
Kind<std::optional<std::int64_t>> KindOf() {
    return {"int | None", [](Call& call, nb::handle value, const char* name) {
                return value.is_none() ? std::nullopt : std::optional(call.Int64(value, name));
            }};
}
template <>
Kind<const XTensor*> KindOf() {
    return {kOptionalArray, &Call::Optional};
}
template <>
Kind<TENSOR_DATA_TYPE> KindOf() {
    return {"Any", &Call::IndexType};
}
template <>
Kind<std::optional<TENSOR_DATA_TYPE>> KindOf() {
    return {"Any", &Call::OptionalType};
}

Kind<const XTensor*> FlagsKind() { return {kOptionalArray, &Call::OptionalFlags}; }
Kind<const XTensor*> IndicesKind() {
    return {"SupportsDLPack | Sequence[int] | None", &Call::OptionalIndices};
}
Kind<XTensor*> TargetKind() { return {kOptionalArray, &Call::OptionalTarget}; }
Kind<XTensor*> StatusKind() { return {kOptionalArray, &Call::Status}; }

Kind<std::int64_t> OptionalIntegerKind() {
    return {"int | None", [](Call& call, nb::handle value, const char* name) {
                return value.is_none() ? -1 : call.Int64(value, name);
            }};
}

void Publish(nb::module_& module, const char* table, const char* name, const std::string& annotation,
             nb::handle byDefault, const char* doc) {
    const nb::object rows = module.attr("fields").attr("setdefault")(table, nb::list());
    rows.attr("append")(nb::make_tuple(name, annotation.c_str(), byDefault, doc));
}

}  // namespace kbest::python
