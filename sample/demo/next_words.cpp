#include "demo/next_words.h"

#include <kbest/kbest.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <string_view>

namespace kbest::demo {
namespace {

constexpr int kWordsShown = 5;
constexpr int kWordColumns = 9;
constexpr std::string_view kWordStart = "▁";
constexpr std::string_view kEndOfSentence = "</s>";

// The sum that turns exp(logit - best) into a probability.
double SumOfExponentials(const XTensor& logits, std::int64_t step, double best) {
    double sum = 0;
    for (const float logit : SelectView(logits, 0, step).ToVector<float>()) sum += std::exp(logit - best);
    return sum;
}

// std::setw counts bytes, but the pieces are UTF-8.
std::string Padded(const std::string& piece) {
    const auto characters =
        std::count_if(piece.begin(), piece.end(), [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
    return piece + std::string(std::max<std::ptrdiff_t>(kWordColumns - characters, 0), ' ');
}

void AppendPiece(std::string& sentence, std::string_view piece) {
    if (piece.starts_with(kWordStart)) {
        piece.remove_prefix(kWordStart.size());
        if (!sentence.empty()) sentence += ' ';
    }
    if (piece != kEndOfSentence) sentence += piece;
}

}  // namespace

void ShowNextWords(const Recording& recording, int devID, std::ostream& out) {
    const XTensor logits = CopyToDevice(recording.logits, devID);
    const std::int64_t steps = logits.GetDim(0);
    XTensor best = MakeTensor({steps, kWordsShown}, X_FLOAT, devID);
    XTensor words = MakeTensor({steps, kWordsShown}, X_INT, devID);
    TopK(logits, best, words, 1, kWordsShown);

    out << "English: " << recording.source << "\n\nThe best " << kWordsShown << " of " << logits.GetDim(1)
        << " pieces at each step, found on " << (devID < 0 ? "the CPU" : GDevs.GetGPU(devID).name) << " ("
        << kWordStart << " starts a word):\n"
        << std::fixed << std::setprecision(1);
    std::string translation;
    for (std::int64_t step = 0; step < steps; ++step) {
        const double greatest = best.Get2D(step, 0);
        const double sum = SumOfExponentials(recording.logits, step, greatest);
        out << std::setw(3) << step + 1 << ':';
        for (int rank = 0; rank < kWordsShown; ++rank) {
            const std::string& piece = recording.pieces[words.Get2DInt(step, rank)];
            out << std::setw(7) << 100 * std::exp(best.Get2D(step, rank) - greatest) / sum << "% "
                << (rank + 1 < kWordsShown ? Padded(piece) : piece + '\n');
            if (rank == 0) AppendPiece(translation, piece);
        }
    }
    out << "\nGerman: " << translation << '\n';
}

}  // namespace kbest::demo
