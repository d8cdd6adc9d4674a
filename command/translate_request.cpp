// The calling thread reads lines and submits them. Another writes their translations in order, so that a line
// of a pipe is answered while the next has not yet come.
#include "translate_request.h"

#include <condition_variable>
#include <deque>
#include <exception>
#include <future>
#include <mutex>
#include <ostream>
#include <utility>

#include "json_line.h"
#include "line_reader.h"
#include "progress_bar.h"

namespace kbest::command {
namespace {

// Bounds on what has been read and not yet written. They are well above the Generator's queue, so that it
// stays full while the oldest line waits for a second search.
constexpr std::size_t kMostLines = 16'384;
constexpr std::size_t kMostBytes = std::size_t{2} << 20;

class Writer {
public:
    Writer(const Console& console, bool writesJson, ProgressBar progress)
        : console_(console), writesJson_(writesJson), progress_(progress) {}

    // Waits for room. Returns false if the writing has failed.
    bool AwaitRoom() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return isClosed_ || (lines_.size() < kMostLines && bytes_ < kMostBytes); });
        return !isClosed_;
    }

    void Add(Line line, const TextJob& job) {
        const std::lock_guard lock(mutex_);
        bytes_ += line.text.size();
        lines_.push_back({std::move(line), job});
        jobs_.Add(written_ + lines_.size() - 1, job);
        changed_.notify_all();
    }

    // No more lines will be added.
    void Close() {
        const std::lock_guard lock(mutex_);
        isClosed_ = true;
        changed_.notify_all();
    }

    // Returns whether every line was translated.
    bool Run() {
        try {
            while (AwaitLines()) WriteEnded(jobs_.TakeEnded());
        } catch (const std::exception&) {
            Close();
            progress_.Hide();
            throw;
        }
        progress_.Hide();
        return isWhole_;
    }

private:
    struct Pending {
        Line line;
        TextJob job;
        bool hasEnded = false;
    };

    bool AwaitLines() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return isClosed_ || !lines_.empty(); });
        return !lines_.empty();
    }

    void WriteEnded(const std::vector<std::uint64_t>& keys) {
        std::vector<Pending> ready;
        {
            const std::lock_guard lock(mutex_);
            for (const std::uint64_t key : keys) {
                lines_[key - written_].hasEnded = true;
                progress_.Advance(lines_[key - written_].line.bytes);
            }
            for (; !lines_.empty() && lines_.front().hasEnded; lines_.pop_front(), ++written_) {
                bytes_ -= lines_.front().line.text.size();
                ready.push_back(std::move(lines_.front()));
            }
            changed_.notify_all();
        }
        for (const Pending& one : ready) Write(one.line, one.job.Get());
        if (!console_.out.flush()) throw IOError("cannot write to standard output");
        progress_.Show();
    }

    void Write(const Line& line, const TextResult& result) {
        console_.out << (writesJson_ ? JsonLine(line, result) : result.text) << '\n';
        for (const TextWarning& warning : result.warnings) {
            isWhole_ &= warning.kind != TextWarning::Kind::Untranslated;
            progress_.Hide();
            Report(console_.err, MakeMessage(line.file, ':', line.number, ": ", warning.message));
        }
    }

    const Console& console_;
    const bool writesJson_;
    ProgressBar progress_;  // these two belong to the writing thread
    bool isWhole_ = true;
    TextJobSet jobs_;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Pending> lines_;
    std::uint64_t written_ = 0;  // and so the key of the first line
    std::size_t bytes_ = 0;
    bool isClosed_ = false;
};

}  // namespace

bool RunTranslate(TranslateRequest request, const Console& console, const FindModel& findModel) {
    // What is wrong with the files or the options shows before any time goes into a model or a line.
    LineReader reader(request.inputs, console.in);
    TextOptions& options = request.options;
    if (request.glossary)
        options.glossary =
            Glossary::Read(*request.glossary, {options.sourceLanguage, options.targetLanguage});
    const Translator translator(findModel ? findModel(request.model) : request.model, request.loading);
    const auto submit = translator.Submitter(options);

    Writer writer(console, request.writesJson,
                  ProgressBar(console.showsProgress ? &console.err : nullptr, reader.TotalBytes()));
    std::future<bool> writing = std::async(std::launch::async, &Writer::Run, &writer);
    try {
        for (Line line; writer.AwaitRoom() && reader.Next(line);) {
            const TextJob job = submit(line.text);
            writer.Add(std::move(line), job);
        }
    } catch (const std::exception&) {
        writer.Close();  // and the future's end waits for the lines before this one
        throw;
    }
    writer.Close();
    return writing.get();
}

}  // namespace kbest::command
