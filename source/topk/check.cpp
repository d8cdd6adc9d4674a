#include "topk/check.h"

#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/tensor_overlap.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <string>

namespace kbest::topk {
namespace {

constexpr std::array<const char*, kRoleCount> kNames = {"the input", "the values output", "the index output",
                                                        "the lengths tensor"};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
    throw InvalidArgument(MakeMessage(kOperator, ": ", parts...));
}

std::string DeviceName(int devID) { return devID < 0 ? "the CPU" : MakeMessage("GPU ", devID); }

void CheckSameDevice(const Call& call, Role role) {
    const int devID = call.tensors[role]->devID;
    if (std::max(devID, -1) == std::max(call.Input().devID, -1)) return;
    Fail(kNames[role], " is on ", DeviceName(devID), " but the input is on ", DeviceName(call.Input().devID));
}

void CheckIsWideInteger(TENSOR_DATA_TYPE type, Role role) {
    if (type != X_INT && type != X_INT64)
        Fail(kNames[role], " is ", DataTypeName(type), " but must be int32 or int64");
}

// Whether the tensor has the input's sizes on every axis but `dim`.
bool HasSameRows(const Call& call, const XTensor& tensor) {
    for (int axis = 0; axis < call.Input().order; ++axis) {
        if (axis != call.dim && tensor.dimSize[call.OwnAxis(tensor, axis)] != call.Input().dimSize[axis])
            return false;
    }
    return true;
}

bool HasInputShapeWith(const Call& call, const XTensor& tensor, std::int64_t sizeAtDim) {
    return tensor.order == call.Input().order && tensor.dimSize[call.dim] == sizeAtDim &&
           HasSameRows(call, tensor);
}

void CheckK(const Call& call) {
    const XTensor& a = call.Input();
    const std::int64_t n = a.dimSize[call.dim];
    constexpr std::int64_t kMaxLength = std::numeric_limits<std::int32_t>::max();
    if (call.k < 0) Fail("k is ", call.k, " but must be at least 0");
    if (call.k > n) {
        Fail("k is ", call.k, " but dim ", call.dim, " of shape ", a.ShapeString(), " has only ", n,
             n == 1 ? " item" : " items");
    }
    if (n > kMaxLength) {
        Fail("dim ", call.dim, " of shape ", a.ShapeString(), " has ", n, " items but the limit is ",
             kMaxLength);
    }
}

void CheckLengths(const Call& call) {
    const XTensor& a = call.Input();
    const XTensor& lengths = *call.tensors[kLengths];
    lengths.CheckReadable(kOperator, kNames[kLengths]);
    CheckIsWideInteger(lengths.dataType, kLengths);
    CheckSameDevice(call, kLengths);
    if (lengths.order == a.order - 1 ? HasSameRows(call, lengths) : HasInputShapeWith(call, lengths, 1))
        return;
    Fail(kNames[kLengths], " has shape ", lengths.ShapeString(), " but dim ", call.dim, " of shape ",
         a.ShapeString(), " needs ", a.GetShape().With(call.dim, 1).ToString(), ", with or without that dim");
}

void CheckContext(const Context& context, int devID) {
    if (context.mem != nullptr && std::max(context.mem->devID, -1) != std::max(devID, -1)) {
        Fail("the context's pool is on ", DeviceName(context.mem->devID), " but the input is on ",
             DeviceName(devID));
    }
    const int streamDevID = context.stream.DevID();
    if (devID >= 0 && streamDevID >= 0 && streamDevID != devID) {
        Fail("the context's stream is on ", DeviceName(streamDevID), " but the input is on ",
             DeviceName(devID));
    }
}

// Also checks it against the tensors that the call has so far.
void AddOutput(Call& call, Role role, const XTensor& output) {
    call.tensors[role] = &output;
    output.CheckWritable(kOperator, kNames[role]);
    CheckSameDevice(call, role);
    if (!HasInputShapeWith(call, output, call.k)) {
        const Shape shape = call.Input().GetShape();
        Fail(kNames[role], " has shape ", output.ShapeString(), " but k = ", call.k, " along dim ", call.dim,
             " of shape ", shape.ToString(), " needs ", shape.With(call.dim, call.k).ToString());
    }
    for (int other = 0; other < kRoleCount; ++other) {
        if (other != role && call.tensors[other] != nullptr && Overlaps(output, *call.tensors[other])) {
            Fail(kNames[role], " overlaps ", kNames[other], " in memory");
        }
    }
}

}  // namespace

Call CheckInput(const XTensor* a, int dim, std::int64_t k, const TopKOptions& options) {
    if (a == nullptr) Fail(kNames[kInput], " is a null pointer");
    a->CheckReadable(kOperator, kNames[kInput]);
    // Building a Shape is left to the error.
    const bool isAxis = dim >= -a->order && dim < a->order;
    const int axis = isAxis ? (dim + a->order) % a->order : NormalizeDim(kOperator, dim, a->GetShape());

    const Call call{.tensors = {a, nullptr, nullptr, options.lengths}, .dim = axis, .k = k};
    CheckK(call);
    if (options.lengths != nullptr) CheckLengths(call);
    if (options.algorithm < TopKAlgorithm::Auto || options.algorithm > TopKAlgorithm::Sort) {
        Fail("the algorithm is ", options.algorithm, " but must be Auto, Heap, Radix or Sort");
    }
    CheckContext(options.context, a->devID);
    if (options.limits) CheckLimits(*options.limits);
    return call;
}

void CheckOutputs(Call& call, const XTensor* b, const XTensor* index) {
    if (b == nullptr) Fail(kNames[kValues], " is a null pointer");
    AddOutput(call, kValues, *b);
    if (b->dataType != call.Input().dataType) {
        Fail(kNames[kValues], " is ", DataTypeName(b->dataType), " but the input is ",
             DataTypeName(call.Input().dataType));
    }
    if (index == nullptr) return;
    AddOutput(call, kIndex, *index);
    CheckIndexType(index->dataType);
}

void CheckIndexType(TENSOR_DATA_TYPE type) { CheckIsWideInteger(type, kIndex); }

void CheckLimits(const DeviceLimits& limits) {
    const auto checkAtLeast = [](const char* field, auto value, auto least) {
        if (value < least) Fail("limits.", field, " is ", value, " but must be at least ", least);
    };
    // What every supported GPU has.
    checkAtLeast("multiprocessors", limits.multiprocessors, 1);
    checkAtLeast("threadsPerMultiprocessor", limits.threadsPerMultiprocessor, 1024);
    checkAtLeast("blocksPerMultiprocessor", limits.blocksPerMultiprocessor, 1);
    checkAtLeast("maxClusterSize", limits.maxClusterSize, 1);
    checkAtLeast("sharedBytesPerBlock", limits.sharedBytesPerBlock, std::size_t{48} << 10);
    checkAtLeast("sharedBytesPerMultiprocessor", limits.sharedBytesPerMultiprocessor,
                 limits.sharedBytesPerBlock);
    // A block finds its row by a shift.
    if (!std::has_single_bit(static_cast<unsigned>(limits.maxClusterSize)))
        Fail("limits.maxClusterSize is ", limits.maxClusterSize, " but must be a power of two");
}

void CheckLimitsFit(const DeviceLimits& limits, int devID) {
    const DeviceLimits& real = GDevs.GetGPU(devID).limits;
    const auto checkAtMost = [devID](const char* field, auto value, auto most) {
        if (value > most) Fail("limits.", field, " is ", value, " but GPU ", devID, " has only ", most);
    };
    checkAtMost("sharedBytesPerBlock", limits.sharedBytesPerBlock, real.sharedBytesPerBlock);
    checkAtMost("maxClusterSize", limits.maxClusterSize, real.maxClusterSize);
}

void CheckScratchIsApart(const Call& call, void* scratch, std::size_t bytes) {
    const XTensor written =
        WrapTensor(scratch, {static_cast<std::int64_t>(bytes)}, X_INT8, call.Input().devID);
    for (int role = 0; role < kRoleCount; ++role) {
        if (call.tensors[role] != nullptr && Overlaps(written, *call.tensors[role])) {
            Fail("the context's scratch overlaps ", kNames[role], " in memory");
        }
    }
}

}  // namespace kbest::topk
