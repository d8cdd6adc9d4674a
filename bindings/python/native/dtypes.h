// The types of arrays, as DLPack and Python name them.
#pragma once

#include <kbest/dtype_traits.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <string_view>

namespace kbest::python {

// Each gives nothing for a type that kbest lacks.
std::optional<TENSOR_DATA_TYPE> TypeOf(nanobind::dlpack::dtype dtype);
std::optional<TENSOR_DATA_TYPE> TypeOf(std::string_view name);

// "float32"
nanobind::handle NameOf(TENSOR_DATA_TYPE type);

// "int32 or int64". An operator says this itself of a type that kbest has, but never sees any other.
const char* TypesTakenBy(std::string_view op, std::string_view argument);

}  // namespace kbest::python
