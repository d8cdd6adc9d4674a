#include "matmul/stage.h"

#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include "core/arguments.h"
#include "matmul/cpu/gemm.h"

namespace kbest::matmul {
namespace {

// The tensor itself, or a dense one in scratch.
XTensor ForBlas(core::Stages& stages, ViewSource source, bool isRead) {
    const XTensor& tensor = source.tensor;
    if (SuitsBlas(tensor)) return View(source);
    XTensor dense = WrapTensor(stages.NewArray<std::byte>(tensor.GetDataSizeInChar()), tensor.GetShape(),
                               tensor.dataType, tensor.devID);
    if (isRead && stages.IsRunning()) CopyValues(tensor, dense, stages.GetArguments().GetContext());
    return dense;
}

}  // namespace

void Multiply(core::Stages& stages, const XTensor& a, const XTensor& b, XTensor& c, Pairing pairing,
              const Scaling& scaling) {
    const core::Arguments& call = stages.GetArguments();
    const XTensor left = ForBlas(stages, a, true);
    const XTensor right = ForBlas(stages, b, true);
    const XTensor result = ForBlas(stages, c, scaling.beta != 0);
    Product product(left, right, result, pairing);
    product.gemm.alpha = scaling.alpha;
    product.gemm.beta = scaling.beta;
    product.gemm.allowTF32 = scaling.allowTF32;

    void* work = nullptr;
    stages.OnDevice([&] { work = stages.Borrow(CpuScratchBytes(product.gemm)); },
                    [&] { work = stages.Borrow(detail::CublasWorkspaceBytes(call.DevID())); });
    if (!stages.IsRunning()) return;
    for (std::int64_t i = 0; i < product.repeats.count; ++i) {
        stages.Do([&] { MultiplyOnCpu(product.At(i), work, call.Op()); },
                  [&] {
                      detail::RunCublas(product.At(i), call.DevID(), call.GetContext().stream, work,
                                        call.Op());
                  });
    }
    if (!SuitsBlas(c)) CopyValues(result, c, call.GetContext());
}

}  // namespace kbest::matmul
