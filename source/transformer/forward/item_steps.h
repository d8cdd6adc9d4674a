// The parts of a pass that work item by item, by core::ForEach.
#pragma once

#include "core/numbers.h"
#include "layers/attention/stage.h"

namespace kbest::transformer {

// Rotary positions, for each pair of items in a row's queries and keys, which lie side by side.
struct Rotate {
    core::Table heads;
    const attention::Span* spans;
    core::Table cos;
    core::Table sin;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t pair) const {
        const std::int64_t half = cos.length;
        const std::int64_t angle = pair % half;
        const std::int64_t first = 2 * (pair - angle) + angle;
        const float c = core::FloatAt(cos(spans[row].position), angle);
        const float s = core::FloatAt(sin(spans[row].position), angle);
        const core::Row items = heads(row);
        const float x = core::FloatAt(items, first);
        const float y = core::FloatAt(items, first + half);
        core::SetFloat(items, first, x * c - y * s);
        core::SetFloat(items, first + half, y * c + x * s);
    }
};

// Copies a prompt's keys and values, which lie side by side as they do in a cache, to every beam.
struct StoreInCache {
    core::Table keysAndValues;
    const attention::Span* spans;
    attention::Memory cache;
    int beams;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        const attention::Span& span = spans[row];
        const TENSOR_DATA_TYPE type = cache.isNarrowed ? X_BFLOAT16 : keysAndValues.type;
        for (int beam = 0; beam < beams; ++beam) {
            const std::uintptr_t target = cache.keys + cache.Offset(span, span.position, beam);
            // NOLINTNEXTLINE(performance-no-int-to-ptr): see attention::Memory
            core::SetFloat({reinterpret_cast<void*>(target), 0, 1, type}, i,
                           core::FloatAt(keysAndValues(row), i));
        }
    }
};

// Dense connections: the stream becomes output `newest`, and then the weighted sum of all outputs so far.
struct ConnectLayers {
    core::Table stream;
    core::Table outputs;
    core::Row weights;
    int newest;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        float* const own = outputs(row).Address<float>(i);
        own[newest * stream.length] = stream(row).At<float>(i);
        float sum = 0;
        for (int output = 0; output <= newest; ++output)
            sum += core::FloatAt(weights, output) * own[output * stream.length];
        stream(row).At<float>(i) = sum;
    }
};

}  // namespace kbest::transformer
