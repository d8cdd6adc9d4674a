#include "copy/tensor_copy.h"

#include <kbest/devices.h>
#include <kbest/memory.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_overlap.h>
#include <kbest/tensor_view.h>
#include <kbest/trace.h>

#include "copy/strided_copy.h"

namespace kbest {
namespace {

using detail::TensorAccess;

constexpr const char* kOp = "CopyValues";

void CopyWithinDevice(const XTensor& source, XTensor& target, const Stream& stream) {
    const StridedCopy copy = PlanCopy(source, target);
    if (target.devID < 0) return CopyOnHost(copy);
    if (copy.IsDense()) {
        return XMemCopyAsync(target.data, target.devID, source.data, source.devID, source.GetDataSizeInChar(),
                             stream);
    }
    const DeviceGuard guard(target.devID);
    if constexpr (KBEST_WITH_CUDA) LaunchCopy(copy, stream.HandleFor(target.devID));
}

// One end of a copy between devices. Only contiguous memory crosses, so another layout goes by a dense copy.
struct End {
    End(const XTensor& tensor, const Stream& onStream, XMem* pool)
        : stream(BindStream(tensor.devID, onStream)), isCopy(!tensor.IsContiguous()) {
        const Context context = {.stream = stream,
                                 .mem = pool != nullptr && pool->devID == tensor.devID ? pool : nullptr};
        dense = isCopy ? TensorAccess::Like(kOp, tensor, Placement::On(kOp, tensor.devID, context))
                       : View(tensor);
    }

    Stream stream;
    bool isCopy;
    XTensor dense;
};

void CopyAcrossDevices(const XTensor& source, XTensor& target, const Context& context) {
    // A stream serves one GPU. With two, the other tensor uses its own.
    const bool hasTwoGpus = source.devID >= 0 && target.devID >= 0;
    const bool servesSource = hasTwoGpus && context.stream.DevID() == source.devID;
    const bool servesTarget = hasTwoGpus && !servesSource && context.stream.DevID() >= 0;
    End from(source, servesTarget ? StreamOf(source) : context.stream, context.mem);
    const End to(target, servesSource ? StreamOf(target) : context.stream, context.mem);

    const Stream& stream = target.devID >= 0 ? to.stream : from.stream;
    const bool isCapturing = context.stream.Handle() != nullptr && context.stream.IsCapturing();
    if (isCapturing && (hasTwoGpus || (source.devID < 0 ? from : to).isCopy)) {
        throw InvalidArgument(
            "CopyValues: a copy between devices can be captured only if one end is a contiguous host tensor");
    }

    if (from.isCopy) CopyWithinDevice(source, from.dense, from.stream);
    if (hasTwoGpus) Finish(from.stream);
    (isCapturing ? XMemCopyAsync : XMemCopy)(to.dense.data, target.devID, from.dense.data, source.devID,
                                             source.GetDataSizeInChar(), stream);
    if (to.isCopy) CopyWithinDevice(to.dense, target, to.stream);
    if (to.isCopy || hasTwoGpus) Finish(to.stream);
}

bool IsSameView(const XTensor& a, const XTensor& b) {
    for (int dim = 0; dim < a.order; ++dim) {
        if (a.dimSize[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
    }
    return a.data == b.data;
}

// Returns whether there is anything to copy.
bool CheckCopy(const XTensor& source, const XTensor& target) {
    source.CheckReadable(kOp, "the source");
    target.CheckWritable(kOp, "the target");
    if (source.dataType != target.dataType || source.GetShape() != target.GetShape()) {
        throw InvalidArgument(MakeMessage(kOp, ": the source is ", DataTypeName(source.dataType), " ",
                                          source.ShapeString(), " but the target is ",
                                          DataTypeName(target.dataType), " ", target.ShapeString()));
    }
    if (source.unitNum == 0 || IsSameView(source, target)) return false;
    if (Overlaps(source, target)) throw InvalidArgument("CopyValues: the target overlaps the source");
    return true;
}

void CopyOnOwnStreams(const XTensor& source, XTensor& target) {
    const Stream& from = StreamOf(source);
    const Stream& to = StreamOf(target);
    // The source's stream waits too, so that its pool cannot hand the source out while it is being read.
    const bool hasTwoStreams =
        source.devID >= 0 && source.devID == target.devID && from.Handle() != to.Handle();
    if (hasTwoStreams) to.WaitFor(from);
    CopyUnchecked(source, target, {.stream = target.devID >= 0 ? to : from});
    if (hasTwoStreams) from.WaitFor(to);
}

}  // namespace

void CopyUnchecked(const XTensor& source, XTensor& target, const Context& context) {
    if (source.devID == target.devID) return CopyWithinDevice(source, target, context.stream);
    CopyAcrossDevices(source, target, context);
}

XTensor Clone(const char* op, const XTensor& source, const Placement& placement) {
    XTensor clone = TensorAccess::Like(op, source, placement, source.data != nullptr);
    if (clone.data == nullptr) return clone;
    source.CheckReadable(op);
    CopyOnOwnStreams(source, clone);
    Finish(StreamOf(clone));
    return clone;
}

void CopyValues(InputTensor source, OutputTensor target, const Context& context) {
    const TraceRange range(kOp);
    if (CheckCopy(*source, *target.tensor)) CopyUnchecked(*source, *target.tensor, context);
}

void CopyValues(InputTensor source, OutputTensor target) {
    const TraceRange range(kOp);
    if (CheckCopy(*source, *target.tensor)) CopyOnOwnStreams(*source, *target.tensor);
}

void _CopyValues(const XTensor* source, XTensor* target) {
    CopyValues(NotNull(kOp, "the source", source), NotNull(kOp, "the target", target));
}

XTensor CopyToDevice(InputTensor source, int devID) {
    source->CheckReadable("CopyToDevice");
    return Clone("CopyToDevice", *source, Placement::In(devID, nullptr));
}

}  // namespace kbest
