#include <kbest/dtype_traits.h>
#include <kbest/error.h>

namespace kbest {

const char* DataTypeName(TENSOR_DATA_TYPE type) {
    switch (type) {
        case X_INT:
            return "int32";
        case X_INT8:
            return "int8";
        case X_FLOAT:
            return "float32";
        case X_FLOAT16:
            return "float16";
        case X_DOUBLE:
            return "float64";
        case X_BFLOAT16:
            return "bfloat16";
        case X_INT64:
            return "int64";
    }
    return "an unknown type";
}

void detail::ThrowUnknownDataType(const char* op, TENSOR_DATA_TYPE type) {
    throw InvalidArgument(
        MakeMessage(op, ": the data type is ", type, " but the known ones are 0 to ", X_INT64));
}

}  // namespace kbest
