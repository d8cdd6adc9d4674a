// A call as outer x inner rows of n items:
//
//     core::Call call("CumSum", a, dim, options.context);
//     call.Write(core::kOutput, b, "the output", core::kLikeInput, a->dataType);
//     core::RunRows(call, [&](core::Stages& stages, const core::Rows& rows) {
//         Scan(stages, rows[core::kInput], rows[core::kOutput]);
//     });
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "core/call.h"
#include "core/stages.h"
#include "core/table.h"

namespace kbest::core {

// Making one allocates nothing. Views whose other axes do not collapse into two are replaced by dense copies
// in scratch. The call must outlive it, and have at least one row; its rows may be empty.
class Rows {
public:
    explicit Rows(const Call& call);

    // The strides are final, but a copy's `data` is only an aligned stand-in until the stages run.
    const Table& operator[](Slot slot) const { return tables_[slot]; }

    // The scratch that the copies take.
    [[nodiscard]] std::size_t CopyBytes() const;

    // The first stage takes the tensors' present addresses, and fills the copies that are read. The last
    // hands back those that are written.
    void Load(Stages& stages);
    void Store(const Stages& stages) const;

private:
    // Returns false, and changes nothing, if the axes do not collapse.
    bool Describe(const Tensors& tensors);
    // Returns the call's tensors with copies in the place of as few as it can.
    Tensors PlanCopies();
    [[nodiscard]] bool IsCopied(int slot) const { return copies_ && (*copies_)[slot].order >= 0; }

    const Call& call_;
    std::array<Table, kSlotCount> tables_;
    std::optional<std::array<XTensor, kSlotCount>> copies_;
};

// Runs work(stages, rows), unless the call writes nothing.
template <class Work>
void RunRows(const Call& call, const Work& work) {
    if (call.WritesNothing()) return;
    Rows rows(call);
    Stages::Run(call, [&](Stages& stages) {
        rows.Load(stages);
        work(stages, rows);
        rows.Store(stages);
    });
}

}  // namespace kbest::core
