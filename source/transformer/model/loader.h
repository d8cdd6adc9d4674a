// Fetches a model's tensors and checks them, and then copies, packs or borrows them.
//
// Each fetch only notes what is left to do. Finish does it, so that a wrong tensor is found before the
// slow work begins.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "transformer/model/weights.h"

namespace kbest::transformer {

enum class Need : std::uint8_t { kRequired, kOptional };

// Every target must stay where it is until Finish. That of an absent tensor is left alone.
class Loader {
public:
    struct Part {
        dense::Linear* target;
        std::string name;  // without ".weight" or ".bias"
        std::int64_t outputs;
    };

    // It adds to the model's storage.
    Loader(const WeightSource& source, Weights& model);

    // Products that meet the same input. A copied bias gets the type of the products' output, since cuBLAS
    // can add no other.
    void Linears(const std::vector<Part>& parts, std::int64_t inputs, TENSOR_DATA_TYPE outputType);
    // One product's weight alone. Returns whether it is present.
    bool Matrix(dense::Weight& target, const std::string& name, const Shape& shape, Need need);
    void Norm(norm::Norm& target, const std::string& name, std::int64_t width);
    void Vector(core::Row& target, const std::string& name, std::int64_t length, Need need = Need::kRequired,
                TENSOR_DATA_TYPE copyType = X_FLOAT);
    // The rows from `firstRow` on.
    void Table(core::Table& target, const std::string& name, const Shape& shape, std::int64_t firstRow = 0,
               Need need = Need::kRequired);

    // These two put numbers on the device at once.
    core::Table Keep(const std::vector<float>& items, std::int64_t rows, TENSOR_DATA_TYPE type);
    const int* Keep(const std::vector<int>& items);

    // Adds a step to Finish, after those that were noted so far.
    void Later(std::function<void()> step) { steps_.push_back(std::move(step)); }
    void Finish();

    [[nodiscard]] const Context& GetContext() const { return context_; }

private:
    // A step owns its tensors, and a copy of an XTensor would be a deep one.
    using Tensors = std::shared_ptr<std::vector<XTensor>>;

    [[nodiscard]] XTensor Fetch(const std::string& name, const Shape& shape, Need need) const;
    [[nodiscard]] XTensor FetchMatrix(const std::string& name, const Shape& shape, Need need,
                                      bool mayBeFloat32 = false) const;
    [[nodiscard]] XTensor FetchVector(const std::string& name, std::int64_t length, Need need) const;
    void PlaceMatrices(std::vector<XTensor> matrices, std::vector<dense::Weight*> targets);
    // Copies lie one after another.
    void PlaceVectors(std::vector<XTensor> vectors, std::vector<core::Row*> targets,
                      TENSOR_DATA_TYPE copyType);
    void* Upload(const void* items, std::int64_t count, TENSOR_DATA_TYPE type);

    const WeightSource& source_;
    Weights& model_;
    const ModelOptions& options_;
    Context context_;
    std::deque<std::function<void()>> steps_;
    // On the CPU all packed matrices lie in one block, in the order of their use. It gets huge pages, and a
    // product's look-ahead runs on into the next one's weights.
    std::int64_t panelBytes_ = 0;
    std::byte* panels_ = nullptr;
};

}  // namespace kbest::transformer
