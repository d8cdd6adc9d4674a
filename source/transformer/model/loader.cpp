#include "transformer/model/loader.h"

#include <kbest/dtype_traits.h>
#include <kbest/memory.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <future>
#include <utility>

#include "core/arguments.h"
#include "core/float_runs.h"
#include "core/threads.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

bool IsPresent(const XTensor& tensor) { return tensor.order >= 0; }

// Appends the items of a vector or a matrix, from any device.
void AppendAsFloats(const XTensor& tensor, std::vector<float>& items) {
    XTensor host = CopyToDevice(tensor, -1);
    host.Reshape(1, host.unitNum);
    items.resize(items.size() + host.unitNum);
    dense::ReadRow(dense::Borrow(host), 0, &*(items.end() - host.unitNum));
}

}  // namespace

Loader::Loader(const WeightSource& source, Weights& model)
    : source_(source),
      model_(model),
      options_(model.options),
      context_{.stream = Stream::Create(options_.devID)} {}

XTensor Loader::Fetch(const std::string& name, const Shape& shape, Need need) const {
    XTensor tensor = source_(name, shape);
    if (!IsPresent(tensor)) {
        if (need == Need::kRequired) core::Fail(kModel, name, " of shape ", shape.ToString(), " is missing");
        return tensor;
    }
    tensor.CheckReadable(kModel, name.c_str());
    core::CheckShape(kModel, {&tensor, name.c_str()}, shape);
    core::CheckType(kModel, name.c_str(), tensor.dataType,
                    options_.borrowsWeights ? core::kFloatTypes : core::kRealTypes);
    if (options_.borrowsWeights)
        core::CheckSameDevice(kModel, name.c_str(), tensor.devID, "the model that borrows it",
                              options_.devID);
    return tensor;
}

XTensor Loader::FetchMatrix(const std::string& name, const Shape& shape, Need need, bool mayBeFloat32) const {
    XTensor tensor = Fetch(name, shape, need);
    if (IsPresent(tensor) && options_.borrowsWeights && !(mayBeFloat32 && tensor.dataType == X_FLOAT))
        core::CheckType(kModel, name.c_str(), tensor.dataType, {&options_.computeType, 1});
    return tensor;
}

XTensor Loader::FetchVector(const std::string& name, std::int64_t length, Need need) const {
    XTensor tensor = Fetch(name, {length}, need);
    if (IsPresent(tensor) && options_.borrowsWeights && !tensor.IsContiguous())
        core::Fail(kModel, name, " has a stride of ", tensor.strides[0],
                   " but must be contiguous to be borrowed");
    return tensor;
}

void Loader::Linears(const std::vector<Part>& parts, std::int64_t inputs, TENSOR_DATA_TYPE outputType) {
    std::vector<XTensor> matrices;
    std::vector<XTensor> biases;
    std::vector<dense::Weight*> matrixTargets;
    std::vector<core::Row*> biasTargets;
    // Transformers keeps some weights of a float16 T5 in float32. Parts that share a kernel share a type.
    const bool mayBeFloat32 = outputType == X_FLOAT && parts.size() == 1;
    for (const Part& part : parts) {
        matrices.push_back(
            FetchMatrix(part.name + ".weight", {part.outputs, inputs}, Need::kRequired, mayBeFloat32));
        matrixTargets.push_back(&part.target->weight);
        XTensor bias = FetchVector(part.name + ".bias", part.outputs, Need::kOptional);
        if (!IsPresent(bias)) continue;
        biases.push_back(std::move(bias));
        biasTargets.push_back(&part.target->bias);
    }
    PlaceMatrices(std::move(matrices), std::move(matrixTargets));
    PlaceVectors(std::move(biases), std::move(biasTargets), outputType);
}

bool Loader::Matrix(dense::Weight& target, const std::string& name, const Shape& shape, Need need) {
    std::vector<XTensor> matrices;
    if (!IsPresent(matrices.emplace_back(FetchMatrix(name, shape, need)))) return false;
    PlaceMatrices(std::move(matrices), {&target});
    return true;
}

void Loader::Norm(norm::Norm& target, const std::string& name, std::int64_t width) {
    const ModelSpec& spec = model_.spec;
    target = {.kind = spec.norm, .epsilon = spec.normEpsilon, .gainOffset = spec.normGainOffset};
    Vector(target.gain, name + ".weight", width);
    Vector(target.shift, name + ".bias", width, Need::kOptional);
}

void Loader::Vector(core::Row& target, const std::string& name, std::int64_t length, Need need,
                    TENSOR_DATA_TYPE copyType) {
    std::vector<XTensor> vectors;
    if (IsPresent(vectors.emplace_back(FetchVector(name, length, need))))
        PlaceVectors(std::move(vectors), {&target}, copyType);
}

void Loader::Table(core::Table& target, const std::string& name, const Shape& shape, std::int64_t firstRow,
                   Need need) {
    XTensor whole = Fetch(name, shape, need);
    if (!IsPresent(whole)) return;
    Later([this, &target, rows = std::make_shared<XTensor>(SliceView(whole, 0, firstRow, shape[0]))] {
        if (options_.borrowsWeights) {
            target = core::TableOf(model_.storage.emplace_back(std::move(*rows)), 1);
            return;
        }
        std::vector<float> items;
        AppendAsFloats(*rows, items);
        target = Keep(items, rows->dimSize[0], X_FLOAT);
    });
}

void Loader::PlaceMatrices(std::vector<XTensor> matrices, std::vector<dense::Weight*> targets) {
    const Tensors tensors = std::make_shared<std::vector<XTensor>>(std::move(matrices));
    const std::int64_t place = panelBytes_;
    if (options_.devID < 0 && !options_.borrowsWeights)
        panelBytes_ += dense::PackedHostBytes(*tensors, options_.computeType);
    Later([this, tensors, targets = std::move(targets), place] {
        dense::Packed packed;
        if (options_.borrowsWeights) {
            for (XTensor& tensor : *tensors)
                packed.weights.push_back(dense::Borrow(model_.storage.emplace_back(std::move(tensor))));
        } else if (options_.devID < 0) {
            packed = dense::Pack(*tensors, options_.computeType, -1, context_, kModel, panels_ + place);
        } else {
            packed = dense::Pack(*tensors, options_.computeType, options_.devID, context_, kModel);
            model_.storage.push_back(std::move(packed.storage));
        }
        for (std::size_t i = 0; i < targets.size(); ++i) {
            *targets[i] = packed.weights[i];
            targets[i]->isConstant = true;
        }
    });
}

void Loader::PlaceVectors(std::vector<XTensor> vectors, std::vector<core::Row*> targets,
                          TENSOR_DATA_TYPE copyType) {
    if (vectors.empty()) return;
    const Tensors tensors = std::make_shared<std::vector<XTensor>>(std::move(vectors));
    Later([this, tensors, targets = std::move(targets), copyType] {
        if (options_.borrowsWeights) {
            for (std::size_t i = 0; i < targets.size(); ++i)
                *targets[i] = core::TableOf(model_.storage.emplace_back(std::move((*tensors)[i])), 0)(0);
            return;
        }
        std::vector<float> items;
        for (const XTensor& tensor : *tensors) AppendAsFloats(tensor, items);
        const core::Table all = Keep(items, 1, copyType);
        std::int64_t first = 0;
        for (std::size_t i = 0; i < targets.size(); first += (*tensors)[i++].unitNum)
            *targets[i] = all.Slice(first, (*tensors)[i].unitNum)(0);
    });
}

void* Loader::Upload(const void* items, std::int64_t count, TENSOR_DATA_TYPE type) {
    const XTensor& kept =
        model_.storage.emplace_back(MakeTensor({count}, type, options_.devID, context_, kModel));
    XMemCopy(kept.data, options_.devID, items, -1, kept.GetDataSizeInChar(), context_.stream);
    return kept.data;
}

core::Table Loader::Keep(const std::vector<float>& items, std::int64_t rows, TENSOR_DATA_TYPE type) {
    const std::int64_t count = std::ssize(items);
    std::vector<core::HalfBits> narrow(type == X_FLOAT ? 0 : count);
    if (type != X_FLOAT) core::NarrowRun(type, items.data(), count, narrow.data(), 1);
    void* const data =
        Upload(type == X_FLOAT ? static_cast<const void*>(items.data()) : narrow.data(), count, type);
    return core::Table::Dense(data, type, rows, 1, count / rows);
}

const int* Loader::Keep(const std::vector<int>& items) {
    return static_cast<const int*>(Upload(items.data(), std::ssize(items), X_INT));
}

void Loader::Finish() {
    if (panelBytes_ > 0) {
        const XTensor& block =
            model_.storage.emplace_back(MakeTensor({panelBytes_}, X_INT8, -1, context_, kModel));
        panels_ = static_cast<std::byte*>(block.data);
    }
    const auto runSteps = [this] {
        const core::ThreadCount threads(options_.threads);
        for (; !steps_.empty(); steps_.pop_front()) steps_.front()();
    };
    // OpenMP keeps a thread's workers until that thread ends, and while there are more workers than cores,
    // all of them sleep between regions. So the packing runs on a thread that takes its workers with it.
    const bool startsWorkers = options_.devID < 0 && options_.threads > 1 && !options_.borrowsWeights;
    std::async(startsWorkers ? std::launch::async : std::launch::deferred, runSteps).get();
}

}  // namespace kbest::transformer
