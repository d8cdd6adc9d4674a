#include "transformer/model/spec.h"

#include <kbest/devices.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/threads.h"
#include "layers/attention/stage.h"
#include "matmul/dense/weight.h"

namespace kbest::transformer {
namespace {

constexpr std::int64_t kMaxWidth = std::int64_t{1} << 20;
constexpr std::int64_t kMaxVocabulary = std::int64_t{1} << 24;
// A table that the model computes has no tensor to vouch for its size, so it has a limit of its own.
constexpr std::int64_t kMaxSinusoids = std::int64_t{1} << 25;
constexpr int kMaxThreads = 1024;

// Checks the members of one struct, whose name begins each message.
class Members {
public:
    explicit Members(std::string prefix) : prefix_(std::move(prefix)) {}

    [[nodiscard]] Members Of(const char* member) const { return Members(prefix_ + member + '.'); }

    template <class... Parts>
    [[noreturn]] void Fail(const Parts&... parts) const {
        core::Fail(kModel, prefix_, parts...);
    }
    void InRange(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) const {
        core::CheckRange(kModel, (prefix_ + name).c_str(), value, least, most);
    }
    template <class Enum>
    void UpTo(const char* name, Enum value, Enum last) const {
        InRange(name, static_cast<int>(value), 0, static_cast<int>(last));
    }
    void Finite(const char* name, float value) const {
        core::CheckFinite(kModel, (prefix_ + name).c_str(), value);
    }

private:
    std::string prefix_;
};

void CheckAttention(const Members& check, AttentionSpec& spec, std::int64_t width) {
    check.InRange("heads", spec.heads, 1, kMaxWidth / attention::kMaxHeadWidth);
    if (spec.keyHeads == 0) spec.keyHeads = spec.heads;
    if (spec.keyHeads < 0 || spec.heads % spec.keyHeads != 0)
        check.Fail("keyHeads is ", spec.keyHeads, " but must divide the ", spec.heads, " heads");
    if (spec.headWidth == 0 && width % spec.heads != 0)
        check.Fail("heads is ", spec.heads, " but must divide the width of ", width);
    if (spec.headWidth == 0) spec.headWidth = width / spec.heads;
    check.InRange("headWidth", spec.headWidth, 1, attention::kMaxHeadWidth);
    check.Finite("scale", spec.scale);
    if (spec.scale == 0) spec.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(spec.headWidth)));
}

void CheckPositions(const Members& check, const StackSpec& stack, std::int64_t width) {
    using enum Positions;
    check.UpTo("positions", stack.positions, Rotary);
    const bool hasSinusoids = stack.positions == MarianSinusoids || stack.positions == FairseqSinusoids;
    const bool hasTable = hasSinusoids || stack.positions == Learned || stack.positions == Rotary;
    check.InRange("maxPositions", stack.maxPositions, hasTable ? 1 : 0, kMaxPositions);
    check.InRange("positionOffset", stack.positionOffset, 0, kMaxVocabulary);
    check.InRange("unplacedToken", stack.unplacedToken, -1, stack.vocabulary - 1);
    if (hasSinusoids && stack.maxPositions * width > kMaxSinusoids) {
        check.Fail("maxPositions is ", stack.maxPositions, " but sinusoids of width ", width,
                   " allow at most ", kMaxSinusoids / width);
    }
    if (stack.positions == FairseqSinusoids && width < 4)
        check.Fail("positions needs a width of at least 4, but it is ", width);
    if (stack.positions == Rotary && stack.selfAttention.headWidth % 2 != 0)
        check.Fail("positions needs an even headWidth, but it is ", stack.selfAttention.headWidth);
    if (stack.positions == RelativeBuckets)
        check.InRange("relativeBuckets", stack.relativeBuckets, 4, kMaxWidth);
    if (stack.positions == RelativeBuckets && stack.hasRelativeKeys)
        check.Fail("hasRelativeKeys is set, but positions must then not be RelativeBuckets");
    if (stack.positions == RelativeBuckets || stack.hasRelativeKeys)
        check.InRange("relativeReach", stack.relativeReach, 1, kMaxPositions);
}

void CheckStack(const Members& check, StackSpec& stack, std::int64_t width, bool hasSource) {
    check.InRange("layers", stack.layers, 1, kMaxLayers);
    check.InRange("vocabulary", stack.vocabulary, 1, kMaxVocabulary);
    check.Finite("embeddingScale", stack.embeddingScale);
    CheckAttention(check.Of("selfAttention"), stack.selfAttention, width);
    if (hasSource) {
        CheckAttention(check.Of("sourceAttention"), stack.sourceAttention, width);
    } else if (stack.sourceAttention.heads != 0) {
        check.Fail("sourceAttention has ", stack.sourceAttention.heads, " heads, but there is no source");
    }
    if (stack.sourceAttention.hasHeadNorms) check.Fail("sourceAttention cannot have head norms");
    CheckPositions(check, stack, width);
    if (stack.windows.empty()) stack.windows.resize(stack.layers);
    if (std::ssize(stack.windows) != stack.layers)
        check.Fail("windows has ", stack.windows.size(), " entries but must have none or ", stack.layers);
    for (const std::int64_t window : stack.windows)
        check.InRange("windows", window, 0, std::numeric_limits<int>::max());
    check.InRange("feedForwardWidth", stack.feedForwardWidth, 0, kMaxWidth);
    check.UpTo("activation", stack.activation, Activation::Silu);
    if (stack.norm) check.UpTo("norm", *stack.norm, NormKind::Rms);
}

}  // namespace

ModelSpec CheckedSpec(ModelSpec spec) {
    const Members check("");
    check.InRange("width", spec.width, 1, kMaxWidth);
    check.UpTo("norm", spec.norm, NormKind::Rms);
    check.Finite("normEpsilon", spec.normEpsilon);
    if (spec.normEpsilon < 0) check.Fail("normEpsilon is ", spec.normEpsilon, " but must be at least 0");
    check.Finite("normGainOffset", spec.normGainOffset);
    check.Finite("outputScale", spec.outputScale);
    const bool hasEncoder = spec.encoder.layers != 0;
    if (hasEncoder) CheckStack(check.Of("encoder"), spec.encoder, spec.width, false);
    CheckStack(check.Of("decoder"), spec.decoder, spec.width,
               hasEncoder || spec.decoder.sourceAttention.heads != 0);
    return spec;
}

ModelOptions CheckedOptions(ModelOptions options) {
    options.devID = std::max(options.devID, -1);
    GDevs.CheckDevice(options.devID, kModel);
    // Borrowed weights are not packed, so any float type will do, and int8 will not.
    const bool packsForCpu = options.devID < 0 && !options.borrowsWeights;
    core::CheckType(kModel, packsForCpu ? "computeType on the CPU" : "computeType", options.computeType,
                    packsForCpu ? dense::kCpuPackedTypes : core::kFloatTypes);
    Members("").InRange("threads", options.threads, 0, kMaxThreads);
    if (options.threads == 0) options.threads = core::UsableCpuThreads();
    return options;
}

}  // namespace kbest::transformer
