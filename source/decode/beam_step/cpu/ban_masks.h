// One thread's masks of the words that the beams of its sentence may not take.
#pragma once

#include <cstdint>

#include "decode/beam_step/problem.h"

namespace kbest::beam::cpu {

class BanMasks {
public:
    // The size of `storage`.
    static std::int64_t Groups(const Problem& problem);

    BanMasks(const Problem& problem, MaskGroup* storage) : problem_(problem), storage_(storage) {}

    // Null if nothing is banned. The mask is valid until a call for another sentence. A list that beams or
    // sentences share is read once.
    const MaskGroup* Of(std::int64_t sentence, int beam);

private:
    void Fill(MaskGroup* mask, std::int64_t sentence, int beam) const;

    const Problem& problem_;
    MaskGroup* storage_;
    std::int64_t sharedFor_ = -1;  // the sentence whose shared mask is in the storage
};

}  // namespace kbest::beam::cpu
