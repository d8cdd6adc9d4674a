// Decoder: a Model's decoder one step at a time, for a search of the caller's own.
//
//     Decoder decoder(model, requests, beams);
//     for (decoder.Predict(logits); Choose(logits, words, parentRows); decoder.Predict(logits))
//         decoder.Append(words, &parentRows);
//
// It has a row for each beam of each sentence. A Generator is faster wherever its settings suffice.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/generator.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace KBEST_EXPORT kbest {

inline constexpr std::int64_t kMaxDecoderRows = std::int64_t{1} << 20;

// It works on the calling thread, and on a GPU only enqueues to the context's stream. One thread at a time
// may use it. A wrong call throws InvalidArgument and changes nothing.
class Decoder {
public:
    // It reads the sources and the prompts. Of a request, only those two and maxLength count, and its prompt
    // is not empty. The context has no scratch or dry run, and its stream is not being captured.
    Decoder(const Model& model, std::vector<Request> requests, std::int64_t beams,
            const Context& context = {});
    ~Decoder();  // waits for its own work
    // One that was moved from may only be assigned to or destroyed.
    Decoder(Decoder&& other) noexcept;
    Decoder& operator=(Decoder&& other) noexcept;

    // Writes the logits of each row's next word. They are [rows, vocabulary] and float32, with dense rows,
    // which on a GPU are best AlignedRowStride apart. It predicts as many words as the least maxLength
    // allows.
    void Predict(XTensor& logits);

    // After a Predict, each row continues the one that `parentRows` names, or else itself, by one word. Both
    // are [rows], of int32 or int64. A word outside the vocabulary, or a parent of another sentence, gives
    // that row and those that continue it logits of NaN.
    void Append(const XTensor& words, const XTensor* parentRows = nullptr);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace kbest
