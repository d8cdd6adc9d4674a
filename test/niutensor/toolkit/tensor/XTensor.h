// A stand-in for the little that the adapters see of NiuTensor. Unlike NiuTensor's, its errors can be caught.
#pragma once

#include <cstdio>
#include <memory>
#include <stdexcept>

#define ShowNTErrors(message) throw std::runtime_error(message)
#define CheckNTErrors(condition, message)        \
    {                                            \
        if (!(condition)) ShowNTErrors(message); \
    }
#define LOG(...) (std::fprintf(stderr, __VA_ARGS__), std::fputc('\n', stderr))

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
    std::shared_ptr<void> memory;  // from InitTensor
};

// Gives the tensor new memory, of float, float16 or int. A program that calls it defines it.
void InitTensor(XTensor* tensor, int order, const int* shape, TENSOR_DATA_TYPE type, int devID);

}  // namespace nts
