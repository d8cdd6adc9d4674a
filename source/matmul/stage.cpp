#include "matmul/stage.h"

#include <kbest/tensor_view.h>

#include "core/arguments.h"
#include "matmul/cpu/gemm.h"

namespace kbest::matmul {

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

    const auto onGpu = [&] {
        void* const work = stages.Borrow(detail::CublasWorkspaceBytes(call.DevID()));
        for (std::int64_t i = 0; i < product.repeats.count && stages.IsRunning(); ++i)
            detail::RunCublas(product.At(i), call.DevID(), call.GetContext().stream, work, call.Op());
    };
    stages.OnDevice([&] { MultiplyOnCpu(stages, product, c.dataType); }, onGpu);
    if (!SuitsBlas(c)) stages.CopyBack(result, c);
}

}  // namespace kbest::matmul
