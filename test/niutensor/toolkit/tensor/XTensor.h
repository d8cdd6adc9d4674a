// A stand-in for the little that the adapter sees of NiuTensor. Unlike NiuTensor's, its errors can be caught.
#pragma once

#include <stdexcept>

#define ShowNTErrors(message) throw std::runtime_error(message)
#define CheckNTErrors(condition, message)        \
    {                                            \
        if (!(condition)) ShowNTErrors(message); \
    }

namespace nts {

enum TENSOR_DATA_TYPE { X_INT, X_INT8, X_FLOAT, X_FLOAT16, X_DOUBLE };

struct XTensor {
    void* data;
    TENSOR_DATA_TYPE dataType;
    int devID;
    int unitNum;
    int order;
    int dimSize[8];
    bool isSparse;
};

}  // namespace nts
