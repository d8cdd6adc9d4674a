// For tests of the C functions.
#pragma once

#include <gmock/gmock.h>
#include <kbest/c_api.h>
#include <kbest/devices.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <functional>
#include <list>

#include "support/data.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace kbest::test {

inline testing::AssertionResult IsOk(kbest_status status) {
    if (status == KBEST_OK) return testing::AssertionSuccess();
    return testing::AssertionFailure() << kbest_status_name(status) << ": " << kbest_last_error();
}

inline void ExpectFailure(kbest_status status, kbest_status expected, const char* text) {
    EXPECT_STREQ(kbest_status_name(status), kbest_status_name(expected)) << text;
    EXPECT_THAT(kbest_last_error(), testing::HasSubstr(text));
}

class CTest : public DeviceTest {
protected:
    // It points into `tensor`, which must outlive its use.
    kbest_tensor* C(const XTensor& tensor) {
        kbest_tensor view =
            KBEST_TENSOR_INIT(tensor.data, tensor.dataType, devID, tensor.order, tensor.dimSize);
        if (!tensor.IsContiguous()) view.strides = tensor.strides;
        return &views_.emplace_back(view);
    }

    XTensor Zeros(const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT) const {
        XTensor tensor = MakeTensor(shape, type, devID);
        tensor.SetZeroAll();
        return tensor;
    }

    template <class T>
    XTensor Of(const Shape& shape, const std::vector<T>& items) const {
        return CopyToDevice(WrapTensor(items.data(), shape), devID);
    }

    XTensor Random(const Shape& shape) const {
        XTensor tensor = ToTensor(MakeRows(X_FLOAT, 1, shape.ElementCount(), 1, DataKind::Normal, 1), devID);
        tensor.Reshape(shape);
        return tensor;
    }

    // Runs `call` with just this much scratch, and checks that it takes none from the pool and needs it all.
    void ExpectRunsIn(std::size_t bytes,
                      const std::function<kbest_status(const kbest_context*)>& call) const {
        const GuardedMemory memory(devID, bytes);
        kbest_context context = KBEST_CONTEXT_INIT;
        context.scratch = memory.Data();
        context.scratch_bytes = bytes;
        const std::uint64_t allocations = GMems.GetMem(devID)->GetStats().allocations;
        EXPECT_TRUE(IsOk(call(&context)));
        EXPECT_EQ(GMems.GetMem(devID)->GetStats().allocations, allocations);
        EXPECT_TRUE(IsOk(kbest_synchronize(devID, &context)));
        EXPECT_TRUE(memory.GuardsAreIntact());
        if (bytes == 0) return;
        --context.scratch_bytes;
        ExpectFailure(call(&context), KBEST_INVALID_ARGUMENT, "bytes of scratch");
    }

private:
    std::list<kbest_tensor> views_;
};

}  // namespace kbest::test
