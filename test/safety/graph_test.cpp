// Every operator's captured graph stays right while its pool goes on being used.
#include <kbest/graph.h>
#include <kbest/memory.h>

#include <list>

#include "safety/operators.h"
#include "support/devices.h"

namespace kbest::test::safety::graph_test {

struct Captured {
    Operator op;
    const Inputs& inputs;
    Contents expected;
    Outputs outputs;
    Graph graph;
};

// Takes whatever the pool would hand out in many sizes, and fills it with a mark.
std::vector<std::pair<std::shared_ptr<void>, std::size_t>> TakeAndMark(const Context& context) {
    std::vector<std::pair<std::shared_ptr<void>, std::size_t>> pieces;
    for (std::size_t bytes = 256; bytes < 4 << 20; bytes += bytes / 16) {
        pieces.emplace_back(context.mem->AllocShared(bytes, context.stream), bytes);
        XMemSet(0, pieces.back().first.get(), 0xFF, bytes, context.stream);
    }
    return pieces;
}

void ExpectReplaysMatch(std::list<Captured>& graphs, const Context& context) {
    for (Captured& captured : graphs) {
        for (XTensor& output : captured.outputs)
            XMemSet(0, output.data, 0xA5, output.GetDataSizeInChar(), context.stream);
        captured.graph.Launch();
    }
    context.Synchronize();
    for (const Captured& captured : graphs) {
        EXPECT_TRUE(ContentsOf(captured.outputs) == captured.expected)
            << captured.op.name << " of " << captured.inputs.shape.ToString();
    }
}

TEST(OperatorGraphs, SurviveAllocationsFreesAndATrim) {
    KBEST_NEED_GPU();
    XMem pool(0, FREE_ON_THE_FLY);
    const Context context{.stream = Stream::Create(0), .mem = &pool};
    const Inputs inputs[] = {{{.n = 300, .k = 6}, 0},
                             {{.type = X_FLOAT16, .n = 70001, .k = 3000, .isStrided = true}, 0}};
    std::list<Captured> graphs;
    for (const Inputs& in : inputs) {
        for (const Operator& op : OperatorsFor(in.shape.type)) {
            if (op.Is(Operator::kWaits)) continue;
            Contents expected = ResultOf(op, in, context);
            Outputs outputs;
            Graph graph = Graph::Capture(context.stream, [&] { outputs = op.run(in, context); });
            graphs.push_back({op, in, std::move(expected), std::move(outputs), std::move(graph)});
        }
    }
    ExpectReplaysMatch(graphs, context);

    for (const bool trims : {false, true}) {
        for (const Captured& captured : graphs) captured.op.run(captured.inputs, context);
        if (trims) pool.Trim();
        const auto pieces = TakeAndMark(context);
        ExpectReplaysMatch(graphs, context);
        for (const auto& [piece, bytes] : pieces) {
            std::vector<unsigned char> held(bytes);
            XMemCopy(held.data(), -1, piece.get(), 0, bytes, context.stream);
            EXPECT_TRUE(held == std::vector<unsigned char>(bytes, 0xFF)) << "a graph wrote to a later piece";
        }
    }
}

}  // namespace kbest::test::safety::graph_test
