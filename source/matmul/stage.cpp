#include "matmul/stage.h"

#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include "core/arguments.h"
#include "matmul/cpu/gemm.h"

namespace kbest::matmul {
namespace {

void RunProduct(const core::Stages& stages, const Product& product, void* work) {
    const core::Arguments& call = stages.GetArguments();
    for (std::int64_t i = 0; i < product.repeats.count; ++i) {
        stages.Do([&] { MultiplyOnCpu(product.At(i), work, call.Op()); },
                  [&] {
                      detail::RunCublas(product.At(i), call.DevID(), call.GetContext().stream, work,
                                        call.Op());
                  });
    }
}

// cuBLAS can add a bias as it writes a matrix, which saves two passes over it. Returns whether it did.
bool RunWithBias(const core::Stages& stages, const Product& product, const XTensor& bias, void* work) {
    const core::Arguments& call = stages.GetArguments();
    if (product.repeats.count > 1 || product.gemm.batch > 1 || !product.gemm.c.isByRows ||
        !bias.IsContiguous())
        return false;
    bool isDone = false;
    stages.Do([] {},
              [&] {
                  isDone = detail::RunCublasWithBias(product.gemm, bias.data, call.DevID(),
                                                     call.GetContext().stream, work, call.Op());
              });
    return isDone;
}

}  // namespace

void Multiply(core::Stages& stages, const XTensor& a, const XTensor& b, XTensor& c, Pairing pairing,
              const Scaling& scaling) {
    const core::Arguments& call = stages.GetArguments();
    const XTensor left = SuitsBlas(a) ? View(a) : stages.DenseCopy(a);
    const XTensor right = SuitsBlas(b) ? View(b) : stages.DenseCopy(b);
    XTensor result = SuitsBlas(c) ? View(c) : stages.DenseCopy(c, /*isRead=*/scaling.beta != 0);
    Product product(left, right, result, pairing);
    product.gemm.alpha = scaling.alpha;
    product.gemm.beta = scaling.beta;
    product.gemm.allowTF32 = scaling.allowTF32;

    void* work = nullptr;
    stages.OnDevice([&] { work = stages.Borrow(CpuScratchBytes(product.gemm)); },
                    [&] { work = stages.Borrow(detail::CublasWorkspaceBytes(call.DevID())); });
    if (!stages.IsRunning()) return;
    if (scaling.bias == nullptr) {
        RunProduct(stages, product, work);
    } else if (!RunWithBias(stages, product, *scaling.bias, work)) {
        const XTensor& bias = *scaling.bias;
        std::int64_t strides[kMaxOrder] = {};
        strides[result.order - 1] = bias.strides[0];
        CopyValues(WrapStrided(bias.data, result.GetShape(), std::span(strides, result.order), bias.dataType,
                               bias.devID),
                   result, call.GetContext());
        product.gemm.beta = 1;
        RunProduct(stages, product, work);
    }
    if (!SuitsBlas(c)) stages.CopyBack(result, c);
}

}  // namespace kbest::matmul
