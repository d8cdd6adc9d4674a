#include "xla.h"

#include <kbest/error.h>
#include <kbest/memory.h>

#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "bindings.h"
#include "xla_abi.h"

namespace kbest::python {
namespace {

struct KeptCall {
    struct Place {
        XTensor* tensor;
        bool isResult;
        std::int64_t position;
    };

    std::forward_list<Array> arrays;
    std::vector<Place> places;
    std::function<void(const Context&)> work;
    std::mutex mutex;  // each run sets the tensors' addresses, and several devices may run at once
};

// Calls are never dropped, since a compiled program may name one at any time.
struct KeptCalls {
    std::mutex mutex;
    std::map<std::string, std::unique_ptr<KeptCall>, std::less<>> byKey;
};

KeptCalls& TheKeptCalls() {
    static auto& calls = *new KeptCalls;  // never destroyed, since XLA's threads may outlast the module
    return calls;
}

KeptCall& FindKeptCall(std::string_view key) {
    KeptCalls& calls = TheKeptCalls();
    const std::lock_guard lock(calls.mutex);
    if (const auto found = calls.byKey.find(key); found != calls.byKey.end()) return *found->second;
    throw InvalidArgument(
        MakeMessage("kbest: a compiled program runs only in a process that has traced "
                    "its calls, and this one has not traced ",
                    key));
}

xla::Error* NewError(const xla::CallFrame& frame, xla::ErrorCode code, const std::string& message) {
    xla::NewError request{.message = message.c_str(), .code = code};
    return frame.api->newError(&request);
}

// Runs `work` with scratch from XLA's allocator, which reuses memory in the stream's order.
xla::Error* RunOnGpu(const xla::CallFrame& frame, const KeptCall& call, int devID) {
    xla::GetStream stream{.context = frame.context};
    if (xla::Error* const error = frame.api->getStream(&stream)) return error;
    Context context{.stream = Stream::Borrow(devID, static_cast<CUstream_st*>(stream.stream))};

    call.work({.dryRun = &context.scratchBytes});
    // XLA refuses to align to more than 16 bytes, so we take more and do it ourselves.
    xla::Allocate scratch{
        .context = frame.context, .bytes = context.scratchBytes + kMemAlignment, .alignment = 1};
    if (context.scratchBytes > 0) {
        if (xla::Error* const error = frame.api->allocate(&scratch)) return error;
    }
    const auto release = [&](void* data) {
        xla::Free request{.context = frame.context, .bytes = scratch.bytes, .data = data};
        xla::DeleteError failure{.error = frame.api->free(&request)};
        if (failure.error != nullptr) frame.api->deleteError(&failure);
    };
    const std::unique_ptr<void, decltype(release)> owner(scratch.data, release);
    context.scratch = scratch.data;
    std::size_t room = scratch.bytes;
    std::align(kMemAlignment, context.scratchBytes, context.scratch, room);
    call.work(context);
    return nullptr;
}

xla::Error* Execute(const xla::CallFrame& frame, bool isOnGpu) {
    xla::GetDevice device{.context = frame.context, .ordinal = -1};
    if (isOnGpu) {
        if (xla::Error* const error = frame.api->getDevice(&device)) return error;
    }
    const xla::Text& key = *frame.attributes.values[0];
    KeptCall& call = FindKeptCall({key.data, key.size});
    const std::lock_guard lock(call.mutex);
    for (const auto& [tensor, isResult, position] : call.places) {
        tensor->data = (isResult ? frame.results : frame.operands).items[position]->data;
        tensor->devID = device.ordinal;
    }
    if (isOnGpu) return RunOnGpu(frame, call, device.ordinal);
    call.work({});
    return nullptr;
}

template <bool kIsOnGpu>
xla::Error* Handle(xla::CallFrame* frame) noexcept {
    xla::Extension* const extension = frame->header.extensions;
    if (extension != nullptr && extension->type == xla::kMetadataExtension) {
        xla::Metadata& metadata = *reinterpret_cast<xla::MetadataRequest*>(extension)->metadata;
        metadata.version = {{sizeof(xla::Version)}, xla::kMajorVersion, xla::kMinorVersion};
        metadata.traits = 0;
        return nullptr;
    }
    try {
        return frame->stage == xla::kExecuteStage ? Execute(*frame, kIsOnGpu) : nullptr;
    } catch (const InvalidArgument& error) {
        return NewError(*frame, xla::kInvalidArgument, error.what());
    } catch (const OutOfMemory& error) {
        return NewError(*frame, xla::kResourceExhausted, error.what());
    } catch (const std::exception& error) {
        return NewError(*frame, xla::kInternal, error.what());
    }
}

}  // namespace

void KeepForXla(const std::string& key, std::forward_list<Array> arrays,
                std::function<void(const Context&)> work) {
    auto call = std::make_unique<KeptCall>();
    call->arrays = std::move(arrays);
    call->work = std::move(work);
    for (Array& array : call->arrays) {
        const nb::object buffer = std::move(array.object);
        call->places.push_back({&array.tensor, nb::cast<bool>(buffer.attr("is_result")),
                                nb::cast<int>(buffer.attr("position"))});
    }
    const std::lock_guard lock(TheKeptCalls().mutex);
    TheKeptCalls().byKey.try_emplace(key, std::move(call));
}

void BindXla(nb::module_& module) {
    module.def("xla_handler", [](bool isOnGpu) {
        return nb::capsule(reinterpret_cast<void*>(isOnGpu ? &Handle<true> : &Handle<false>));
    });
}

}  // namespace kbest::python
