// Who hears of an operator's bad data: its own call, its own stream or its status, and nobody else.
#include <thread>

#include "support/devices.h"
#include "support/logits.h"

namespace kbest::test::logits::bad_data_test {

using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kRows = 50;
constexpr std::int64_t kWords = 40;
constexpr std::int64_t kBadRows[] = {37, 44};

// A call on kRows rows. It gives one integer for each, which in a good row does not depend on the others.
struct Call {
    Fault fault;
    std::function<void(XTensor& result, XTensor* status, const Context& context)> run;
};

// One for each argument that can hold bad data. With `isBad`, that of kBadRows is.
std::vector<Call> Calls(int devID, bool isBad) {
    const auto column = [&](auto good, auto bad, const Shape& shape) {
        std::vector values(kRows, good);
        for (const std::int64_t row : kBadRows) values[row] = isBad ? bad : good;
        return TensorOf(shape, values, devID, std::is_integral_v<decltype(good)> ? X_INT : X_FLOAT);
    };
    Random random(5);
    std::vector<float> values = MakeLogits(kRows, kWords, Kind::Bell, random);
    const XTensor clean = TensorOf({kRows, kWords}, values, devID);
    for (const std::int64_t row : kBadRows) values[row * kWords + 1] = isBad ? kNan : 0;
    const XTensor logits = TensorOf({kRows, kWords}, values, devID);
    const XTensor zeros = column(0.0F, 0.0F, {kRows, 1});
    const XTensor ones = column(1, 1, {kRows});
    // A copy of a tensor would copy its data.
    const auto keep = [](const XTensor& tensor) { return std::make_shared<XTensor>(tensor); };

    std::vector<Call> calls;
    const auto add = [&](const char* op, const char* argument, FaultKind kind, auto run) {
        calls.push_back({{op, argument, kind, kBadRows[0]}, run});
    };
    add("TopK", "lengths", kFaultRowLength,
        [x = keep(clean), lengths = keep(column(9, 41, {kRows}))](XTensor& result, XTensor* status,
                                                                  const Context& context) {
            XTensor best = MakeTensor({kRows, 1}, X_FLOAT, result.devID, context);
            TopK(*x, best, ReshapeView(result, {kRows, 1}), 1, 1,
                 {.lengths = lengths.get(), .context = context, .status = status});
        });
    add("Gather", "index", kFaultIndex,
        [x = keep(ones), index = keep(column(3, 50, {kRows}))](XTensor& result, XTensor* status,
                                                               const Context& context) {
            Gather(*x, result, *index, {.context = context, .status = status});
        });
    add("TopKMerge", "index", kFaultIndex,
        [x = keep(zeros), index = keep(column(3, -2, {kRows, 1}))](XTensor& result, XTensor* status,
                                                                   const Context& context) {
            XTensor best = MakeTensor({kRows, 1}, X_FLOAT, result.devID, context);
            TopKMerge({{x.get(), index.get(), 10}}, best, ReshapeView(result, {kRows, 1}), 1, 1,
                      {.context = context, .status = status});
        });

    const auto addStep = [&](const char* argument, FaultKind kind, const XTensor& x, const XTensor& scores,
                             const XTensor* BeamStepOptions::*option, const XTensor& value) {
        add("BeamStep", argument, kind,
            [=, x = keep(x), scores = keep(scores), value = keep(value)](XTensor& result, XTensor* status,
                                                                         const Context& context) {
                BeamStepOptions options{.context = context, .status = status};
                if (option != nullptr) options.*option = value.get();
                if (options.repeatedWords != nullptr) options.repetitionPenalty = 2;
                XTensor best = MakeTensor({kRows, 1}, X_FLOAT, result.devID, context);
                XTensor parents = MakeTensor({kRows, 1}, X_INT, result.devID, context);
                BeamStep(ReshapeView(*x, {kRows, 1, kWords}), *scores, best, parents,
                         ReshapeView(result, {kRows, 1}), 1, options);
            });
    };
    addStep("logits", kFaultScore, logits, zeros, nullptr, ones);
    addStep("beamScores", kFaultScore, clean, column(0.0F, kInf, {kRows, 1}), nullptr, ones);
    addStep("bannedWords", kFaultIndex, clean, zeros, &BeamStepOptions::bannedWords,
            column(3, 40, {kRows, 1}));
    addStep("repeatedWords", kFaultIndex, clean, zeros, &BeamStepOptions::repeatedWords,
            column(3, -2, {kRows, 1}));
    addStep("forcedWords", kFaultIndex, clean, zeros, &BeamStepOptions::forcedWords, column(3, 40, {kRows}));

    const auto addDraw = [&](const char* argument, FaultKind kind, const XTensor& x,
                             const XTensor* SampleOptions::*option, const XTensor& value) {
        add("Sample", argument, kind,
            [=, x = keep(x), value = keep(value)](XTensor& result, XTensor* status, const Context& context) {
                SampleOptions options{.seed = 7, .context = context, .status = status};
                if (option != nullptr) options.*option = value.get();
                Sample(*x, result, options);
            });
    };
    addDraw("logits", kFaultScore, logits, nullptr, ones);
    addDraw("temperatures", kFaultSetting, clean, &SampleOptions::temperatures, column(2.0F, -1.0F, {kRows}));
    addDraw("topKs", kFaultSetting, clean, &SampleOptions::topKs, column(5, -3, {kRows}));
    addDraw("topPs", kFaultSetting, clean, &SampleOptions::topPs, column(0.9F, 1.5F, {kRows}));
    addDraw("minPs", kFaultSetting, clean, &SampleOptions::minPs, column(0.1F, kNan, {kRows}));
    return calls;
}

Integers GoodRowsOf(const XTensor& result) {
    Integers rows = IntegersOf(result);
    for (const std::int64_t row : kBadRows) rows.at(row) = 0;
    return rows;
}

class BadDataTest : public DeviceTest {
protected:
    void SetUp() override {
        DeviceTest::SetUp();
        if (IsSkipped() || HasFailure()) return;
        bad = Calls(devID, true);
        good = Calls(devID, false);
        context.stream = Stream::Create(devID);
        Context{}.Synchronize();
    }

    [[nodiscard]] XTensor NewResult() const { return MakeTensor({kRows}, X_INT, devID, context); }

    Integers Expected(std::size_t call) {
        XTensor result = NewResult();
        EXPECT_EQ(FaultOf(
                      devID, [&] { good[call].run(result, nullptr, context); }, context),
                  std::nullopt);
        return GoodRowsOf(result);
    }

    std::vector<Call> bad;
    std::vector<Call> good;
    Context context;
};
KBEST_TEST_ON_ALL_DEVICES(BadDataTest);

TEST_P(BadDataTest, TheFirstBadRowIsNamedAndTheOthersAreFinished) {
    for (std::size_t i = 0; i < bad.size(); ++i) {
        XTensor result = NewResult();
        EXPECT_EQ(FaultOf(
                      devID, [&] { bad[i].run(result, nullptr, context); }, context),
                  bad[i].fault);
        EXPECT_EQ(GoodRowsOf(result), Expected(i)) << bad[i].fault;
    }
}

TEST_P(BadDataTest, TheMessageNamesWhatTheFieldsDo) {
    for (const Call& call : bad) {
        XTensor result = NewResult();
        ExpectInvalid([&] { call.run(result, nullptr, context), context.Synchronize(); },
                      call.fault.op + ": bad data in " + call.fault.argument, " 37: ");
    }
}

TEST_P(BadDataTest, AStatusGetsEveryRowAndNothingIsThrown) {
    for (const TENSOR_DATA_TYPE type : {X_INT, X_INT64}) {
        for (std::size_t i = 0; i < bad.size(); ++i) {
            SCOPED_TRACE(bad[i].fault);
            XTensor pairs = TensorOf({kRows, 2}, Integers(2 * kRows, -1), devID, type);
            XTensor status = SelectView(pairs, 1, 1);
            Integers kinds(kRows, kFaultNone);
            XTensor result = NewResult();
            EXPECT_EQ(FaultOf(
                          devID, [&] { good[i].run(result, &status, context); }, context),
                      std::nullopt);
            EXPECT_EQ(IntegersOf(status), kinds);
            EXPECT_EQ(FaultOf(
                          devID, [&] { bad[i].run(result, &status, context); }, context),
                      std::nullopt);
            for (const std::int64_t row : kBadRows) kinds[row] = bad[i].fault.kind;
            EXPECT_EQ(IntegersOf(status), kinds);
            EXPECT_EQ(IntegersOf(SelectView(pairs, 1, 0)), Integers(kRows, -1));
            EXPECT_EQ(GoodRowsOf(result), Expected(i));
        }
    }
}

TEST_P(BadDataTest, AWrongStatusIsAWrongCall) {
    XTensor tooShort = MakeTensor({kRows - 1}, X_INT, devID);
    XTensor floats = MakeTensor({kRows}, X_FLOAT, devID);
    XTensor onHost = MakeTensor({kRows}, X_INT);
    for (const Call& call : good) {
        XTensor result = NewResult();
        const auto expectRefused = [&](XTensor& status, const char* part) {
            ExpectInvalid([&] { call.run(result, &status, context); }, call.fault.op + ": the status output",
                          part);
        };
        expectRefused(tooShort, "[49]");
        expectRefused(floats, "float32");
        if (devID >= 0) expectRefused(onHost, "on the CPU");
        ExpectInvalid([&] { call.run(result, &result, context); }, call.fault.op + ": ", "overlaps");
    }
}

using BadDataOnAStreamTest = BadDataTest;
INSTANTIATE_TEST_SUITE_P(Gpu, BadDataOnAStreamTest, testing::Values(0));

TEST_P(BadDataOnAStreamTest, OnlyItsStreamReportsIt) {
    const Context other{.stream = Stream::Create(devID)};
    for (std::size_t i = 0; i < bad.size(); ++i) {
        XTensor result = NewResult();
        XTensor otherResult = NewResult();
        bad[i].run(result, nullptr, context);
        context.stream.Synchronize();
        EXPECT_EQ(FaultOf(
                      devID, [&] { good[i].run(otherResult, nullptr, other); }, other),
                  std::nullopt);
        EXPECT_NO_THROW(Context{}.Synchronize());
        // Nor does a search on the same stream, or a later bad call, take its place.
        EXPECT_FALSE(BeamSearch(1, 5, devID, {.context = context}).IsDone());
        XTensor laterResult = NewResult();
        bad[(i + 1) % bad.size()].run(laterResult, nullptr, context);
        std::thread([&] { EXPECT_EQ(FaultThrownBy([&] { context.Synchronize(); }), bad[i].fault); }).join();
        EXPECT_NO_THROW(context.Synchronize());
    }
}

TEST_P(BadDataOnAStreamTest, TheStreamThatLaunchesAGraphReportsIt) {
    const Context other{.stream = Stream::Create(devID)};
    for (const Call& call : bad) {
        XTensor result = NewResult();
        const Graph graph = Graph::Capture(context.stream, [&] { call.run(result, nullptr, context); });
        EXPECT_NO_THROW(context.Synchronize());
        for (const auto& [launching, idle] :
             {std::pair{context, other}, {other, context}, {context, other}}) {
            graph.Launch(launching.stream);
            launching.stream.Synchronize();
            EXPECT_NO_THROW(idle.Synchronize());
            EXPECT_EQ(FaultOf(
                          devID, [] {}, launching),
                      call.fault);
        }
        // A launch's report waits for its own stream, even if the graph has run elsewhere since.
        graph.Launch(context.stream);
        other.stream.WaitFor(context.stream);
        graph.Launch(other.stream);
        EXPECT_EQ(FaultOf(
                      devID, [] {}, other),
                  call.fault);
        EXPECT_EQ(FaultOf(
                      devID, [] {}, context),
                  call.fault);

        // The stream has captured a graph, and still owns what it runs itself.
        XTensor direct = NewResult();
        call.run(direct, nullptr, context);
        context.stream.Synchronize();
        EXPECT_NO_THROW(other.Synchronize());
        EXPECT_EQ(FaultOf(
                      devID, [] {}, context),
                  call.fault);
    }
}

}  // namespace kbest::test::logits::bad_data_test
