// Embed's front.
#include <kbest/embed.h>

#include <algorithm>

#include "core/arguments.h"
#include "core/dense_rows.h"
#include "core/for_each.h"
#include "embed/backends.h"

namespace kbest {
namespace embed {
namespace {

constexpr const char* kOperator = "Embed";

void CheckTable(core::Named table) {
    if (table.tensor->order == 2 && table.tensor->unitNum > 0) return;
    core::Fail(kOperator, table.name, " has shape ", table.tensor->ShapeString(),
               " but must be [rows, width], with at least 1 of each");
}

void ReadPositions(core::Arguments& call, const XTensor& tokens, const EmbedOptions& options) {
    if ((options.positionTable == nullptr) != (options.positions == nullptr))
        call.Fail("only one of positionTable and positions is given, but each needs the other");
    if (options.positions == nullptr) return;
    const core::Named table{options.positionTable, "the position table"};
    call.Read(table, core::kFloatTypes);
    CheckTable(table);
    core::CheckShape(kOperator, table, table.tensor->GetShape().With(1, call.First().tensor->dimSize[1]));
    call.Read({options.positions, "the position input"}, core::kIndexTypes);
    core::CheckShape(kOperator, {options.positions, "the position input"}, tokens.GetShape());
}

Shape ShapeOfOutput(const XTensor& tokens, std::int64_t width) {
    if (tokens.order == kMaxOrder) {
        core::Fail(kOperator, "tokens of shape ", tokens.ShapeString(), " give ", kMaxOrder + 1,
                   " axes but the limit is ", kMaxOrder);
    }
    std::int64_t sizes[kMaxOrder] = {};
    *std::copy_n(tokens.dimSize, tokens.order, sizes) = width;
    return {tokens.order + 1, sizes, kOperator};
}

// All of a tensor's entries as one row.
core::Row EntriesOf(core::Stages& stages, const XTensor* integers) {
    const core::Table rows = core::ReadRows(stages, integers, 0);
    return {rows.data, 0, rows.strides.outer, rows.type};
}

}  // namespace
}  // namespace embed

void _Embed(const XTensor* table, const XTensor* tokens, XTensor* output, const EmbedOptions& options) {
    using namespace embed;
    core::Arguments call(kOperator, {table, "the table"}, options.context, core::kFloatTypes);
    CheckTable(call.First());
    call.Read({tokens, "the token input"}, core::kIndexTypes);
    ReadPositions(call, *tokens, options);
    core::CheckFinite(kOperator, "scale", options.scale);
    call.WriteStatus(options.status, tokens->GetShape());
    call.FloatOutput(core::NewIfEmpty(output), ShapeOfOutput(*tokens, table->dimSize[1]), options.outputType);
    if (tokens->unitNum == 0) return;

    core::Stages::Run(call, [&](core::Stages& stages) {
        const core::DenseRows rows(stages, output, 1, /*isRead=*/false);
        const Problem problem{.table = {.matrix = core::TableOf(*table, 1)},
                              .tokens = EntriesOf(stages, tokens),
                              .scale = options.scale,
                              .positionTable = options.positions != nullptr
                                                   ? core::TableOf(*options.positionTable, 1)
                                                   : core::Table{},
                              .positions = EntriesOf(stages, options.positions),
                              .output = rows.Get()};
        core::ForEach(stages, core::Table{.outer = tokens->unitNum, .length = 1},
                      CheckLookup{problem, stages.Faults()});
        LookUp(stages, problem);
        rows.Store(stages, *output);
    });
}

void Embed(InputTensor table, InputTensor tokens, OutputTensor output, const EmbedOptions& options) {
    _Embed(table.tensor, tokens.tensor, output.tensor, options);
}

XTensor Embed(InputTensor table, InputTensor tokens, const EmbedOptions& options) {
    XTensor output;
    _Embed(table.tensor, tokens.tensor, &output, options);
    return output;
}

}  // namespace kbest
