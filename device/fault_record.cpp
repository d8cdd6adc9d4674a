#include <kbest/devices.h>
#include <kbest/fault_record.h>
#include <kbest/memory.h>

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "gpu/backend.h"
#include "timeline.h"

namespace kbest::detail {
namespace {

constexpr std::size_t kRecordsPerPage = 1024;

struct StreamRecord {
    FaultRecord record;
    std::uint64_t streamId = 0;  // of the last stream that had this place
};

struct GraphRecord {
    FaultRecord record;
    // The stream whose Synchronize reports it. A capturing stream does not tell its id, so that may instead
    // be a later stream's: ids rise, and so this still shuts out whoever has the place next.
    Timeline reader;
    Timeline forwardsTo = {};
    bool isGraphGone = false;
};

std::atomic_ref<FaultDecoder> DecoderOf(const FaultRecord& record) {
    return std::atomic_ref<FaultDecoder>(*record.decoder);
}

// One GPU's records. Their memory is never freed, since a running kernel may hold its address.
class Records {
public:
    // Never destroyed: a graph may end after main.
    static Records& Of(int devID) {
        static auto* const all = new std::vector<Records>(GDevs.GetGPUCount());
        return (*all)[devID];
    }

    FaultRecord OfStream(const Timeline& timeline, CUstream_st* stream) {
        const std::lock_guard lock(mutex_);
        const auto found = streams_.find(timeline.place);
        if (found != streams_.end() && found->second.streamId == timeline.id) return found->second.record;
        // What a destroyed stream left unread, or has yet to write, is not its successor's.
        const FaultRecord record = New();
        gpu::Set(record.words, 0, sizeof(FaultWords), stream);
        if (found != streams_.end()) spare_.push_back(found->second.record);
        streams_[timeline.place] = {record, timeline.id};
        return record;
    }

    FaultRecord OfGraph(const Timeline& timeline, CUstream_st* stream) {
        const GraphKey key{timeline.id, timeline.place};
        std::unique_lock lock(mutex_);
        if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second.record;
        RecycleGoneGraphs();
        const FaultRecord record = New();
        const std::uint64_t laterId = gpu::StreamId(Stream::Create(gpu::GetDevice()).Handle());
        graphs_.emplace(key, GraphRecord{record, {Timeline::kStream, timeline.place, laterId}});
        lock.unlock();

        gpu::OnGraphDestroyed(stream, [this, key] {
            const std::lock_guard ending(mutex_);
            graphs_.at(key).isGraphGone = true;
        });
        gpu::ZeroNow(record.words, sizeof(FaultWords));
        return record;
    }

    // It is written in stream order, so an earlier launch still reports to its own stream.
    void Forward(std::uint64_t capture, const Timeline& timeline, CUstream_st* stream) {
        std::unique_lock lock(mutex_);
        for (auto at = graphs_.lower_bound({capture, 0}); at != graphs_.end() && at->first.first == capture;
             ++at) {
            GraphRecord& graph = at->second;  // which stays, as its graph is being launched
            if (graph.forwardsTo == timeline) continue;
            lock.unlock();
            const FaultRecord own = OfStream(timeline, stream);
            gpu::Copy(&graph.record.words->forward, sizeof own, &own, sizeof own, sizeof own, 1, stream);
            lock.lock();
            graph.forwardsTo = timeline;
        }
    }

    // The records with a fault that this stream is to report, and their decoders. Nobody else gets them.
    std::vector<std::pair<FaultWords*, FaultDecoder>> Claim(const Timeline& timeline, WhichGraphs which) {
        std::vector<std::pair<FaultWords*, FaultDecoder>> claimed;
        const auto claim = [&](const FaultRecord& record) {
            if (DecoderOf(record).load() == nullptr) return;
            claimed.emplace_back(record.words, DecoderOf(record).load());
            DecoderOf(record) = nullptr;
        };
        const std::lock_guard lock(mutex_);
        if (const auto own = streams_.find(timeline.place);
            own != streams_.end() && own->second.streamId == timeline.id)
            claim(own->second.record);
        for (auto& [key, graph] : graphs_) {
            const bool isReader = timeline.place == graph.reader.place && timeline.id <= graph.reader.id;
            if (isReader || which == WhichGraphs::kAll) claim(graph.record);
        }
        return claimed;
    }

    // Held from a claim until its words are read, so that no record is recycled meanwhile.
    std::shared_mutex reading;

private:
    using GraphKey = std::pair<std::uint64_t, std::uintptr_t>;  // a capture, and one of its streams

    // A record that is given up waits behind hundreds of others, so that work which was still queued has
    // ended.
    FaultRecord New() {
        if (spare_.size() <= kRecordsPerPage / 2) {
            auto* const words =
                static_cast<FaultWords*>(XMemAlloc(gpu::GetDevice(), kRecordsPerPage * sizeof(FaultWords)));
            auto* const decoders =
                static_cast<FaultDecoder*>(gpu::AllocateMappedHost(kRecordsPerPage * sizeof(FaultDecoder)));
            for (std::size_t i = 0; i < kRecordsPerPage; ++i) spare_.push_front({words + i, decoders + i});
        }
        const FaultRecord record = spare_.front();
        spare_.pop_front();
        DecoderOf(record) = nullptr;
        return record;
    }

    // A fault outlives its graph until it has been reported.
    void RecycleGoneGraphs() {
        const std::unique_lock nobodyReads(reading, std::try_to_lock);
        if (!nobodyReads) return;
        std::erase_if(graphs_, [&](const auto& entry) {
            const GraphRecord& graph = entry.second;
            if (!graph.isGraphGone || DecoderOf(graph.record).load() != nullptr) return false;
            spare_.push_back(graph.record);
            return true;
        });
    }

    std::mutex mutex_;
    std::map<std::uintptr_t, StreamRecord> streams_;  // by place
    std::map<GraphKey, GraphRecord> graphs_;
    std::deque<FaultRecord> spare_;
};

}  // namespace

FaultRecord FaultRecordOf(int devID, const Stream& stream) {
    const DeviceGuard guard(devID);
    const Timeline timeline = TimelineOf(devID, stream);
    Records& records = Records::Of(devID);
    return timeline.kind == Timeline::kCapture ? records.OfGraph(timeline, stream.Handle())
                                               : records.OfStream(timeline, stream.Handle());
}

void ThrowRecordedFault(const Stream& stream, WhichGraphs graphs) {
    const int devID = stream.DevID();
    Records& records = Records::Of(devID);
    const std::shared_lock reading(records.reading);
    std::optional<BadData> first;
    for (const auto& [words, decode] : records.Claim(TimelineOf(devID, stream), graphs)) {
        FaultWords read{};
        XMemCopy(&read, -1, words, devID, sizeof read, stream);
        XMemSet(devID, words, 0, sizeof read, stream);
        stream.Synchronize();  // a graph may next be launched on any stream
        if (!first && read.fault != 0) first = decode(read.fault);
    }
    if (first) throw BadData(*first);
}

void ForwardGraphFaults(std::uint64_t capture, int devID, const Stream& stream) {
    Records::Of(devID).Forward(capture, TimelineOf(devID, stream), stream.Handle());
}

}  // namespace kbest::detail
