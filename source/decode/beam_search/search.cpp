// Orders a search's calls across streams with an event.
#include "decode/beam_search/search.h"

#include <kbest/graph.h>

#include <limits>
#include <utility>

namespace kbest::search {

Search::Search(Setup checked) : setup(std::move(checked)), storage(std::make_shared<Storage>(setup)) {
    setup.options.logitBias = nullptr;  // the caller's tensor need not last
}

Search::StreamOrder::StreamOrder(Search& search)
    : search_(search),
      guard_(search.setup.devID),
      isOrdered_(search.setup.devID >= 0 && !search.setup.inner.keepsToOneStream),
      isEager_(isOrdered_ && !search.setup.options.context.stream.IsCapturing()) {
    const Stream& stream = search.setup.options.context.stream;
    if (isEager_) search.lastWork_.Precede(search.setup.devID, stream);
    if (IsCaptured()) detail::KeepForGraph(stream, search.storage);
}

Search::StreamOrder::~StreamOrder() {
    const Stream& stream = search_.setup.options.context.stream;
    if (!isEager_ || search_.lastWork_.Record(search_.setup.devID, stream)) return;
    // With no event to wait for, the order is kept by waiting now.
    try {
        stream.Synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        // The GPU has failed, and the next call says so.
    }
}

std::int64_t ReadSlots(core::Arguments& arguments, const Setup& setup, const XTensor* slots) {
    if (slots == nullptr) return setup.sentences;
    arguments.Read({slots, "slots"}, core::kIndexTypes);
    const std::int64_t most = std::numeric_limits<int>::max() / setup.options.beams;
    if (slots->order != 1 || slots->unitNum > most)
        arguments.Fail("slots has shape ", slots->ShapeString(), " but must be a vector of at most ", most);
    return slots->unitNum;
}

}  // namespace kbest::search
