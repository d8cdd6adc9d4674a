#include <kbest/recording.h>

#include <string>
#include <utility>
#include <vector>

#include "gpu/backend.h"

namespace kbest::detail {
namespace {

// A graph starts only when the work before it has ended, and launching it costs the host about as much as
// launching two kernels. So fewer kernels than this are launched one by one, and keep their early starts.
constexpr std::size_t kLeastKernelsInGraph = 4;

// A call that owns its arguments.
class KeptCall {
public:
    explicit KeptCall(const KernelCall& call) : call_(call), what_(call.what) {
        values_.reserve(call.argumentBytes.size());
        for (std::size_t i = 0; i < call.argumentBytes.size(); ++i) {
            const auto* const bytes = static_cast<const std::byte*>(call.arguments[i]);
            addresses_.push_back(values_.emplace_back(bytes, bytes + call.argumentBytes[i]).data());
        }
        call_.what = what_.c_str();
        call_.arguments = addresses_.data();
    }
    KeptCall(const KeptCall&) = delete;
    KeptCall& operator=(const KeptCall&) = delete;

    [[nodiscard]] const KernelCall& Get() const { return call_; }

private:
    KernelCall call_;
    std::string what_;
    std::vector<std::vector<std::byte>> values_;
    std::vector<void*> addresses_;
};

// What a replay does, in order.
struct Script {
    std::vector<std::function<void()>> actions;
    int graphs = 0;
};

class ScriptWriter final : Recorder {
public:
    ScriptWriter(CUstream_st* stream, Script& script) : Recorder(stream), stream_(stream), script_(script) {}

    void AddKernel(const KernelCall& call) override { run_.push_back(std::make_shared<KeptCall>(call)); }

    void AddWork(std::function<void()> work) override {
        EndRun();
        script_.actions.push_back(std::move(work));
    }

    // Turns the kernels since the last other work into actions.
    void EndRun() {
        const auto run = std::exchange(run_, {});
        if (run.size() < kLeastKernelsInGraph) {
            for (const auto& call : run)
                script_.actions.emplace_back(
                    [call, stream = stream_] { gpu::LaunchKernel(call->Get(), stream); });
            return;
        }
        std::vector<KernelCall> calls;
        calls.reserve(run.size());
        for (const auto& call : run) calls.push_back(call->Get());
        script_.actions.emplace_back(
            [graph = gpu::BuildChain(calls), stream = stream_] { gpu::LaunchGraph(graph.get(), stream); });
        ++script_.graphs;
    }

private:
    CUstream_st* stream_;
    Script& script_;
    std::vector<std::shared_ptr<const KeptCall>> run_;
};

}  // namespace

struct Recording::Impl {
    Stream stream;
    Script script;
};

Recording::Recording(const Stream& stream, const std::function<void()>& enqueue)
    : impl_(std::make_unique<Impl>()) {
    impl_->stream = stream;
    ScriptWriter writer(stream.Handle(), impl_->script);
    enqueue();
    writer.EndRun();
}

Recording::~Recording() = default;
Recording::Recording(Recording&& other) noexcept = default;
Recording& Recording::operator=(Recording&& other) noexcept = default;

void Recording::Replay() const {
    for (const auto& action : impl_->script.actions) EnqueueOrRecord(impl_->stream.Handle(), action);
}

int Recording::GraphCount() const { return impl_->script.graphs; }

}  // namespace kbest::detail
