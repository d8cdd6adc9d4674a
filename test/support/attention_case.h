// The heads and settings of a call of attention, with random data and a plain reference in float64.
#pragma once

#include <algorithm>
#include <ostream>
#include <vector>

#include "support/layers.h"

namespace kbest::test {

struct AttentionForm {
    TENSOR_DATA_TYPE type = X_FLOAT;
    std::int64_t heads = 2;
    std::int64_t keyHeads = 2;
    std::int64_t width = 16;
    std::int64_t window = 0;
    std::int64_t reach = 0;
    bool hasBias = false;
    bool hasKeys = false;
    bool hasBuckets = false;

    static AttentionForm Random(TENSOR_DATA_TYPE type, std::int64_t width, std::mt19937_64& random) {
        const auto pick = [&](const Sizes& choices) { return choices[random() % choices.size()]; };
        AttentionForm form{.type = type, .keyHeads = pick({1, 2, 3}), .width = width};
        form.heads = form.keyHeads * (width > 64 ? pick({1, 2}) : pick({1, 1, 2, 3}));
        form.window = pick({0, 0, 0, 1, 2, 19});
        form.reach = pick({0, 3, 40});
        form.hasBias = random() % 2 == 0;
        form.hasKeys = random() % 3 == 0;
        form.hasBuckets = (form.hasBias || form.hasKeys) && random() % 2 == 0;
        return form;
    }

    friend std::ostream& operator<<(std::ostream& out, const AttentionForm& form) {
        return out << DataTypeName(form.type) << ", " << form.heads << " heads on " << form.keyHeads << " of "
                   << form.width << ", window " << form.window << ", reach " << form.reach << ", bias "
                   << form.hasBias << ", keys " << form.hasKeys << ", buckets " << form.hasBuckets;
    }
};

class AttentionCase {
public:
    AttentionCase(const AttentionForm& own, int device, std::mt19937_64& random)
        : form(own), devID(device), scale(static_cast<float>(3 / std::sqrt(own.width))) {
        const std::int64_t distances = 2 * form.reach + 1;
        const std::int64_t rows = form.hasBuckets ? 5 : distances;
        for (std::int64_t i = 0; i < distances; ++i)
            buckets_.push_back(form.hasBuckets ? static_cast<std::int64_t>(random() % rows) : i);
        bias_ = Noise(rows * form.heads, random, form.hasBias ? 2 : 0);
        keys_ = Noise(rows * form.width, random, form.hasKeys ? 1 : 0);
        biasTensor_ = TensorOf({rows, form.heads}, bias_, devID, kFloatTypes[random() % 3]);
        keyTensor_ = TensorOf({rows, form.width}, keys_, devID, kFloatTypes[random() % 3]);
        bucketTensor_ = TensorOf({distances}, buckets_, devID, random() % 2 == 0 ? X_INT : X_INT64);
    }

    [[nodiscard]] std::int64_t QueryItems() const { return form.heads * form.width; }
    [[nodiscard]] std::int64_t KeyItems() const { return form.keyHeads * form.width; }
    [[nodiscard]] RelativePositions Relative() const {
        return {form.hasBias ? &biasTensor_ : nullptr, form.hasKeys ? &keyTensor_ : nullptr,
                form.hasBuckets ? &bucketTensor_ : nullptr};
    }

    // One row's output. `places` has each position's offset in `keys` and `values`.
    void Attend(const double* query, std::int64_t position, const Numbers& keys, const Numbers& values,
                const Sizes& places, double* output) const {
        const std::int64_t width = form.width;
        for (std::int64_t head = 0; head < form.heads; ++head, query += width, output += width) {
            const std::int64_t keyHead = head / (form.heads / form.keyHeads) * width;
            std::fill_n(output, width, 0.0);
            double total = 0;
            for (std::int64_t i = 0; i < std::ssize(places); ++i) {
                if (form.window > 0 && std::abs(i - position) >= form.window) continue;
                const std::int64_t row =
                    buckets_[std::clamp(i - position, -form.reach, form.reach) + form.reach];
                const double* const key = &keys[places[i] + keyHead];
                const double* const value = &values[places[i] + keyHead];
                const double* const added = &keys_[row * width];
                double score = 0;
                for (std::int64_t j = 0; j < width; ++j) score += query[j] * (key[j] + added[j]);
                const double weight = std::exp(scale * score + bias_[row * form.heads + head]);
                for (std::int64_t j = 0; j < width; ++j) output[j] += weight * value[j];
                total += weight;
            }
            for (std::int64_t j = 0; j < width && total != 0; ++j) output[j] /= total;
        }
    }

    AttentionForm form;
    int devID;
    float scale;

private:
    Sizes buckets_;
    Numbers bias_;
    Numbers keys_;
    XTensor biasTensor_;
    XTensor keyTensor_;
    XTensor bucketTensor_;
};

// For values of at most 1.
inline constexpr double kAttentionSlack = 1e-5;
inline constexpr std::int64_t kHeadWidths[] = {1, 5, 8, 16, 33, 40, 64, 128, 255, 256};

}  // namespace kbest::test
