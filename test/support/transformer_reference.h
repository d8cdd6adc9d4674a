// A Transformer in plain float64 loops, with no cache: the reference for Model and Generator.
#pragma once

#include <kbest/beam_search.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/dense_reference.h"
#include "support/random_model.h"

namespace kbest::test {

class TransformerReference {
public:
    using Vector = std::vector<double>;
    using Matrix = std::vector<Vector>;  // a row for each token

    explicit TransformerReference(const RandomModel& model) : model_(model), spec_(model.form.spec) {}

    [[nodiscard]] Matrix Encode(const Phrase& source) const {
        return source.empty() ? Matrix() : Run(spec_.encoder, "encoder.", source, nullptr);
    }

    // The logits after each of the words.
    [[nodiscard]] Matrix Logits(const Matrix& source, const Phrase& words, bool isStepwise = false) const {
        const Matrix hidden = Run(spec_.decoder, "decoder.", words, &source, isStepwise);
        return Product(hidden, Has("output.weight") ? "output.weight" : "decoder.embedding", "output.bias",
                       spec_.outputScale);
    }

    [[nodiscard]] Vector WordScores(const Request& request, std::int64_t startWord) const {
        Phrase words = request.prompt.empty() ? Phrase{startWord} : request.prompt;
        const std::size_t first = words.size() - 1;
        words.insert(words.end(), request.target.begin(), request.target.end() - 1);
        const Matrix logits = Logits(Encode(request.source), words);
        Vector scores;
        for (std::size_t i = 0; i < request.target.size(); ++i) {
            double total = 0;
            for (const double logit : logits[first + i]) total += std::exp(logit);
            scores.push_back(logits[first + i][request.target[i]] - std::log(total));
        }
        return scores;
    }

    // By a BeamSearch on the host, whose every beam is computed afresh at every step.
    [[nodiscard]] std::vector<Hypothesis> Search(const Request& request,
                                                 const SearchSettings& settings) const {
        const Phrase prompt = request.prompt.empty() ? Phrase{settings.startWord} : request.prompt;
        const Phrase& shortlist = settings.shortlist;
        const std::int64_t words = shortlist.empty() ? spec_.decoder.vocabulary : std::ssize(shortlist);
        BeamSearch search(1, words, -1,
                          {.beams = settings.beams,
                           .nBest = settings.nBest,
                           .maxLength = request.maxLength,
                           .endWords = settings.endWords,
                           .lengthPenalty = settings.lengthPenalty,
                           .lengthExponent = settings.lengthExponent,
                           .stopRule = settings.beams == 1 ? StopRule::ListFull : settings.stopRule,
                           .scoreForcedWords = false,
                           .noRepeatNgramSize = settings.noRepeatNgramSize,
                           .maxPromptLength = std::ssize(prompt),
                           .shortlist = shortlist});
        search.Admit(0, {prompt, request.prefix, -1, request.minLength, request.requiredPhrases,
                         request.bannedWords, request.bannedSequences});
        const Matrix source = Encode(request.source);
        std::vector<Phrase> beams(settings.beams, prompt);
        while (!search.IsDone()) {
            XTensor logits = MakeTensor({settings.beams, words});
            for (std::int64_t beam = 0; beam < settings.beams; ++beam) {
                const Vector row = Logits(source, beams[beam], true).back();
                for (std::int64_t i = 0; i < words; ++i)
                    logits.SetDouble(row[shortlist.empty() ? i : shortlist[i]], {beam, i});
            }
            search.Step(logits);
            const std::vector<Phrase> before = beams;
            for (std::int64_t beam = 0; beam < settings.beams; ++beam) {
                beams[beam] = before[search.Parents().GetInt(beam)];
                beams[beam].push_back(search.Words().GetInt(beam));
            }
        }
        return search.Take(0);
    }

private:
    [[nodiscard]] bool Has(const std::string& name) const { return model_.tensors.contains(name); }
    [[nodiscard]] const float* Row(const std::string& name, std::int64_t row = 0) const {
        const XTensor& tensor = model_.tensors.at(name);
        return tensor.Data<float>() + row * tensor.strides[0];
    }

    [[nodiscard]] Matrix Product(const Matrix& x, const std::string& weight, const std::string& bias,
                                 double scale) const {
        const std::int64_t outputs = model_.tensors.at(weight).dimSize[0];
        const float* const weights = Row(weight);
        const float* const biases = Has(bias) ? Row(bias) : nullptr;
        Matrix y(x.size(), Vector(outputs));
        for (std::size_t t = 0; t < x.size(); ++t) {
            for (std::int64_t o = 0; o < outputs; ++o) {
                y[t][o] =
                    scale * std::inner_product(x[t].begin(), x[t].end(), weights + o * x[t].size(), 0.0) +
                    (biases != nullptr ? biases[o] : 0);
            }
        }
        return y;
    }
    [[nodiscard]] Matrix Linear(const Matrix& x, const std::string& name) const {
        return Product(x, name + ".weight", name + ".bias", 1);
    }

    // Of each run of as many items as the norm has.
    [[nodiscard]] Matrix Norm(Matrix x, const std::string& name) const {
        const std::int64_t n = model_.tensors.at(name + ".weight").unitNum;
        const float* const gain = Row(name + ".weight");
        const float* const shift = Has(name + ".bias") ? Row(name + ".bias") : nullptr;
        const NormKind kind =
            (name.starts_with("encoder") ? spec_.encoder : spec_.decoder).norm.value_or(spec_.norm);
        const bool isL1 = kind == NormKind::LayerL1;
        for (Vector& row : x) {
            for (auto run = row.begin(); run != row.end(); run += n) {
                const double mean = kind == NormKind::Rms ? 0 : std::accumulate(run, run + n, 0.0) / n;
                double spread = spec_.normEpsilon;
                for (std::int64_t i = 0; i < n; ++i)
                    spread += std::pow(std::abs(run[i] - mean), isL1 ? 1 : 2) / n;
                for (std::int64_t i = 0; i < n; ++i) {
                    run[i] = (run[i] - mean) / (isL1 ? spread : std::sqrt(spread)) *
                                 (gain[i] + spec_.normGainOffset) +
                             (shift != nullptr ? shift[i] : 0);
                }
            }
        }
        return x;
    }

    [[nodiscard]] double PositionItem(const StackSpec& stack, const std::string& name, std::int64_t place,
                                      std::int64_t i) const {
        const std::int64_t row = stack.positionOffset + place;
        if (stack.positions == Positions::Learned) return Row(name + "positions", row)[i];
        const bool isMarian = stack.positions == Positions::MarianSinusoids;
        const std::int64_t half = (spec_.width + (isMarian ? 1 : 0)) / 2;
        if ((!isMarian && stack.positions != Positions::FairseqSinusoids) || i >= 2 * half) return 0;
        const auto wave = static_cast<double>(i % half);
        const double angle = row / std::pow(10000, isMarian ? 2 * wave / spec_.width : wave / (half - 1));
        return i < half ? std::sin(angle) : std::cos(angle);
    }

    // An unplaced token takes up a position only where a step chose it, as in Transformers.
    [[nodiscard]] Matrix Embed(const StackSpec& stack, const std::string& name, const Phrase& tokens,
                               bool isStepwise) const {
        Matrix x;
        for (std::int64_t place = 0; const std::int64_t token : tokens) {
            const float* const row =
                Row(Has(name + "embedding") ? name + "embedding" : "decoder.embedding", token);
            const bool isPlaced = token != stack.unplacedToken;
            Vector& sum = x.emplace_back(spec_.width);
            for (std::int64_t i = 0; i < spec_.width; ++i)
                sum[i] = row[i] * stack.embeddingScale + (isPlaced ? PositionItem(stack, name, place, i) : 0);
            place += isPlaced || isStepwise ? 1 : 0;
        }
        return x;
    }

    void Rotate(Matrix& x, const std::string& name, std::int64_t headWidth) const {
        for (std::int64_t t = 0; t < std::ssize(x); ++t) {
            const Vector before = x[t];
            for (std::int64_t i = 0; i < std::ssize(before); ++i) {
                const std::int64_t half = headWidth / 2;
                const double other = i % headWidth < half ? -before[i + half] : before[i - half];
                x[t][i] = before[i] * Row(name + "rotary_cos", t)[i % half] +
                          other * Row(name + "rotary_sin", t)[i % half];
            }
        }
    }

    static std::int64_t Bucket(const StackSpec& stack, std::int64_t distance, bool isCausal) {
        const std::int64_t buckets = stack.relativeBuckets / (isCausal ? 1 : 2);
        const std::int64_t exact = buckets / 2;
        const std::int64_t far = std::abs(distance);
        const double share = std::log(static_cast<double>(far) / exact) /
                             std::log(static_cast<double>(stack.relativeReach) / exact);
        const std::int64_t own =
            far < exact ? far
                        : std::min(buckets - 1, exact + static_cast<std::int64_t>(share * (buckets - exact)));
        return own + (distance > 0 ? buckets : 0);
    }

    // score(query's token, key's token, head) adds to the plain score, and is -inf for a key out of sight.
    template <class Score>
    static Matrix Attend(const AttentionSpec& heads, const Matrix& q, const Matrix& k, const Matrix& v,
                         const Score& score) {
        const std::int64_t n = heads.headWidth;
        Matrix y(q.size(), Vector(heads.heads * n));
        for (std::int64_t t = 0; t < std::ssize(q); ++t) {
            for (std::int64_t h = 0; h < heads.heads; ++h) {
                const std::int64_t shared = h / (heads.heads / heads.keyHeads) * n;
                Vector weights;
                for (std::int64_t s = 0; s < std::ssize(k); ++s) {
                    const double dot =
                        std::inner_product(&k[s][shared], &k[s][shared] + n, &q[t][h * n], 0.0);
                    weights.push_back(std::exp(heads.scale * dot + score(t, s, h)));
                }
                const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
                for (std::int64_t s = 0; s < std::ssize(k); ++s) {
                    for (std::int64_t i = 0; i < n; ++i)
                        y[t][h * n + i] += weights[s] / total * v[s][shared + i];
                }
            }
        }
        return y;
    }

    [[nodiscard]] Matrix AttendToSelf(const StackSpec& stack, const std::string& name, std::int64_t layer,
                                      const Matrix& x, bool isCausal) const {
        const AttentionSpec& heads = stack.selfAttention;
        const std::string block = MakeMessage(name, layer, ".self_attention.");
        Matrix q = Linear(x, block + "query");
        Matrix k = Linear(x, block + "key");
        if (heads.hasHeadNorms) q = Norm(q, block + "query_norm"), k = Norm(k, block + "key_norm");
        if (stack.positions == Positions::Rotary)
            Rotate(q, name, heads.headWidth), Rotate(k, name, heads.headWidth);
        const std::string bias =
            (Has(block + "relative_bias") ? block : name + "0.self_attention.") + "relative_bias";
        const auto score = [&](std::int64_t t, std::int64_t s, std::int64_t h) -> double {
            const std::int64_t window = stack.windows[layer];
            if ((isCausal && s > t) || (window > 0 && std::abs(s - t) >= window)) return -INFINITY;
            if (stack.positions == Positions::RelativeBuckets)
                return Row(bias, Bucket(stack, s - t, isCausal))[h];
            if (!stack.hasRelativeKeys) return 0;
            const std::int64_t reach = stack.relativeReach;
            const float* const key = Row(block + "relative_keys", std::clamp(s - t, -reach, reach) + reach);
            return heads.scale *
                   std::inner_product(key, key + heads.headWidth, &q[t][h * heads.headWidth], 0.0);
        };
        return Linear(Attend(heads, q, k, Linear(x, block + "value"), score), block + "output");
    }

    [[nodiscard]] Matrix FeedForward(const StackSpec& stack, const std::string& block,
                                     const Matrix& x) const {
        Matrix hidden = Linear(x, block + "expand");
        const Matrix gate = stack.isGated ? Linear(x, block + "gate") : hidden;
        for (std::size_t t = 0; t < x.size(); ++t) {
            for (std::size_t i = 0; i < gate[t].size(); ++i)
                hidden[t][i] =
                    ActivationReference(stack.activation, gate[t][i]) * (stack.isGated ? hidden[t][i] : 1);
        }
        return Linear(hidden, block + "contract");
    }

    static void AddTo(Matrix& x, const Matrix& y, double factor = 1) {
        for (std::size_t t = 0; t < x.size(); ++t) {
            for (std::size_t i = 0; i < x[t].size(); ++i) x[t][i] += factor * y[t][i];
        }
    }

    // `source` is null in the encoder.
    [[nodiscard]] Matrix Run(const StackSpec& stack, const std::string& name, const Phrase& tokens,
                             const Matrix* source, bool isStepwise = false) const {
        Matrix x = Embed(stack, name, tokens, isStepwise);
        if (stack.hasEmbeddingNorm) x = Norm(x, name + "embedding_norm");
        const auto addBlock = [&](const std::string& block, const auto& compute) {
            AddTo(x, compute(stack.isPreNorm ? Norm(x, block + "norm") : x));
            if (!stack.isPreNorm) x = Norm(x, block + "norm");
        };
        std::vector<Matrix> outputs;
        const auto connect = [&](const Matrix& output) {
            outputs.push_back(output);
            x.assign(tokens.size(), Vector(spec_.width));
            for (std::size_t i = 0; i < outputs.size(); ++i)
                AddTo(x, outputs[i], Row(MakeMessage(name, "connections.", outputs.size() - 1))[i]);
        };

        if (stack.hasDenseConnections) connect(x);
        for (std::int64_t i = 0; i < stack.layers; ++i) {
            const std::string layer = MakeMessage(name, i, '.');
            addBlock(layer + "self_attention.",
                     [&](const Matrix& y) { return AttendToSelf(stack, name, i, y, source != nullptr); });
            if (const std::string block = layer + "source_attention."; stack.sourceAttention.heads > 0) {
                addBlock(block, [&](const Matrix& y) {
                    return Linear(Attend(stack.sourceAttention, Linear(y, block + "query"),
                                         Linear(*source, block + "key"), Linear(*source, block + "value"),
                                         [](auto...) { return 0; }),
                                  block + "output");
                });
            }
            if (const std::string block = layer + "feed_forward."; stack.feedForwardWidth > 0)
                addBlock(block, [&](const Matrix& y) { return FeedForward(stack, block, y); });
            if (stack.hasDenseConnections) connect(Norm(x, layer + "connection_norm"));
        }
        return stack.hasFinalNorm ? Norm(x, name + "final_norm") : x;
    }

    const RandomModel& model_;
    const ModelSpec& spec_;
};

}  // namespace kbest::test
