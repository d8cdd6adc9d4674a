// Plays a server: threads and streams mix clean and bad requests, over every operator and over searches.
#include <kbest/kbest.h>

#include <list>
#include <map>
#include <thread>

#include "safety/operators.h"
#include "support/devices.h"
#include "support/logits.h"

namespace kbest::test::safety::server_test {

constexpr InputShape kShapes[] = {{.batch = 3, .n = 60, .k = 6},
                                  {.type = X_FLOAT16, .batch = 4, .n = 2100, .k = 40}};
constexpr int kThreads = 6;
constexpr int kRounds = 150;

struct Request {
    std::string name;
    std::function<Outputs(const Context&)> run;
    std::optional<Fault> fault;
    Contents alone = {};  // what a clean one gives on an idle machine
};

// Sets the first element of one batch entry.
void Spoil(XTensor& tensor, std::int64_t entry, float value) {
    SliceView(SelectView(tensor, 0, entry), 0, 0, 1).SetDataFixed(value);
}

class Requests {
public:
    explicit Requests(int devID) {
        for (const InputShape& shape : kShapes) {
            const Inputs& inputs = inputs_.emplace_back(shape, devID);
            for (const Operator& op : OperatorsFor(shape.type))
                clean.push_back({op.name, Bound(op, inputs), {}, ResultOf(op, inputs)});
            for (std::int64_t entry = 0; entry < shape.batch; ++entry) AddBad(shape, devID, entry);
        }
        Context{}.Synchronize();
    }

    std::vector<Request> clean;
    std::vector<Request> bad;

private:
    static std::function<Outputs(const Context&)> Bound(const Operator& op, const Inputs& inputs) {
        return [op, &inputs](const Context& context) { return op.run(inputs, context); };
    }

    // Each entry has its own row in the report, so a report that reached the wrong caller would show.
    void AddBad(const InputShape& shape, int devID, std::int64_t entry) {
        Inputs& inputs = inputs_.emplace_back(shape, devID);
        Spoil(inputs.x, entry, kNan);
        Spoil(inputs.lengths, entry, -1);
        Spoil(inputs.parents, entry, -2);
        const std::int64_t row = entry * shape.beams;
        const std::map<std::string, Fault> faults = {
            {"TopK lengths", {"TopK", "lengths", kFaultRowLength, row}},
            {"Gather of beams", {"Gather", "index", kFaultIndex, row}},
            {"BeamStep", {"BeamStep", "logits", kFaultScore, entry}},
            {"BeamStep with rules", {"BeamStep", "logits", kFaultScore, entry}},
            {"BeamSearch", {"BeamSearch", "logits", kFaultScore, entry}},
            {"Sample", {"Sample", "logits", kFaultScore, row}},
            {"Sample of all words", {"Sample", "logits", kFaultScore, row}}};
        for (const Operator& op : OperatorsFor(shape.type)) {
            if (faults.contains(op.name)) bad.push_back({op.name, Bound(op, inputs), faults.at(op.name)});
        }
        const auto merge = [&inputs](const Context& context) {
            TopKMerge({{&inputs.beamScores, &inputs.parents, 0}}, 1, 1, {.context = context});
            return Outputs{};
        };
        bad.push_back({"TopKMerge", merge, Fault{"TopKMerge", "index", kFaultIndex, entry}});
    }

    std::list<Inputs> inputs_;
};

// Starts a request on each stream, and only then waits for them, in the opposite order.
void ServeRound(const Requests& requests, std::span<const Context> contexts, logits::Random& random) {
    struct Pending {
        const Request* request;
        Outputs outputs = {};
        std::vector<Fault> reports = {};

        void Hear(const std::function<void()>& call) {
            if (const auto fault = FaultThrownBy(call)) reports.push_back(*fault);
        }
    };
    std::vector<Pending> round;
    for (const Context& context : contexts) {
        const std::vector<Request>& kind = random.Below(3) == 0 ? requests.bad : requests.clean;
        Pending& pending = round.emplace_back(Pending{&kind[random.Below(std::ssize(kind))]});
        pending.Hear([&] { pending.outputs = pending.request->run(context); });
    }
    for (std::size_t i = round.size(); i-- > 0;) {
        Pending& pending = round[i];
        for (int wait = 0; wait < 2; ++wait) pending.Hear([&] { contexts[i].Synchronize(); });
        const Request& request = *pending.request;
        if (request.fault) {
            EXPECT_THAT(pending.reports, testing::ElementsAre(*request.fault)) << request.name;
        } else {
            EXPECT_THAT(pending.reports, testing::IsEmpty()) << request.name;
            EXPECT_TRUE(ContentsOf(pending.outputs) == request.alone) << request.name;
        }
    }
}

using ServerTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ServerTest);

TEST_P(ServerTest, ABadRequestCostsThatRequestAlone) {
    const Requests requests(devID);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int seed = 0; seed < kThreads; ++seed) {
        threads.emplace_back([&, seed] {
            logits::Random random(seed);
            std::array<Context, 3> contexts;
            for (Context& context : contexts) context.stream = Stream::Create(devID);
            for (int round = 0; round < kRounds && !HasFailure(); ++round) {
                ServeRound(requests, contexts, random);
                // Streams come and go, and CUDA hands their handles to other threads.
                if (round % 5 == 0) contexts[random.Below(3)].stream = Stream::Create(devID);
            }
        });
    }
    threads.clear();
    EXPECT_NO_THROW(Context{}.Synchronize());
}

}  // namespace kbest::test::safety::server_test
