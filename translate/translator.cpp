#include <kbest/device_label.h>
#include <kbest/devices.h>
#include <kbest/translator.h>

#include <future>
#include <utility>

#include "document/stand_ins.h"
#include "engine.h"
#include "family/weights.h"
#include "settings/requests.h"
#include "tokenizer/folder_tokenizer.h"

namespace kbest {
namespace {

using namespace translate;

// Nothing for "auto".
std::optional<TENSOR_DATA_TYPE> ParseComputeType(const std::string& name) {
    if (name == "auto") return std::nullopt;
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_INT8}) {
        if (name == DataTypeName(type)) return type;
    }
    throw InvalidArgument(MakeMessage("Translator: computeType is ", Quote(name),
                                      " but must be auto, float32, float16, bfloat16 or int8"));
}

int ChooseDevice(const std::string& label, std::optional<TENSOR_DATA_TYPE> type) {
    // Only the CPU has int8.
    if (label == "auto") return type != X_INT8 && GDevs.GetGPUCount() > 0 ? 0 : -1;
    const std::optional<int> devID = ParseDeviceLabel(label);
    if (!devID) {
        throw InvalidArgument(
            MakeMessage("Translator: device is ", Quote(label), " but must be auto, cpu, cuda or cuda:N"));
    }
    GDevs.CheckDevice(*devID, "Translator");
    return *devID;
}

TENSOR_DATA_TYPE AutomaticType(const Family& family, int devID) {
    if (devID < 0) return X_FLOAT;
    return family.overflowsFloat16 ? X_BFLOAT16 : X_FLOAT16;
}

JsonObject ReadConfig(const std::filesystem::path& folder) {
    std::error_code error;
    // A path with a zero byte would name another folder.
    if (folder.native().find('\0') != std::string::npos)
        FailToRead(Quote(folder.native()), "the path has a zero byte");
    if (!std::filesystem::is_directory(folder, error)) {
        // Transformers takes a name on the hub in the same place, and such a name looks like a relative path.
        const bool mayBeName = error == std::errc::no_such_file_or_directory && folder.is_relative();
        FailToRead(folder.string(), "it must be a model's folder", error ? ": " + error.message() : "",
                   mayBeName ? ". For a model on the hub, `hf download NAME` prints its folder" : "");
    }
    return JsonObject::Read(folder / "config.json");
}

FolderSettings ReadSettings(const std::filesystem::path& folder, const JsonObject& config,
                            const ModelSpec& spec) {
    const std::filesystem::path path = folder / "generation_config.json";
    if (IsPresent(path)) return ReadFolderSettings(JsonObject::Read(path), false, spec.decoder.vocabulary);
    return ReadFolderSettings(config, true, spec.decoder.vocabulary);
}

Model LoadModel(const std::filesystem::path& folder, const MatchedWeights& weights,
                const ModelOptions& options) {
    const auto source = [&](const std::string& name, const Shape&) {
        const auto found = weights.tensors.find(name);
        return found == weights.tensors.end() ? XTensor() : Load(found->second);
    };
    try {
        return {weights.spec, source, options};
    } catch (const InvalidArgument& error) {
        throw InvalidArgument(MakeMessage("Translator: cannot load ", folder.string(), ": ", error.what()));
    }
}

TextModel OpenText(const std::filesystem::path& folder, const JsonObject& config,
                   const std::optional<Tokenizer>& own, std::optional<std::int64_t> firstWord) {
    const JsonObject settings = ReadTokenizerConfig(folder);
    Tokenizer tokenizer = own ? *own : OpenTokenizer(folder, config, settings);
    Languages languages(tokenizer, config, settings, firstWord);
    std::vector<std::string> names = SpellableNames(tokenizer);
    return {std::move(tokenizer), std::move(languages), std::move(names)};
}

}  // namespace

Translator::Translator(const std::filesystem::path& folder, const TranslatorOptions& options) {
    const std::optional<TENSOR_DATA_TYPE> type = ParseComputeType(options.computeType);
    const int devID = ChooseDevice(options.device, type);
    if (const std::optional<Tokenizer>& own = options.tokenizer;
        own && !(own->source.encode && own->target.encode && own->decode))
        throw InvalidArgument(
            "Translator: tokenizer lacks a function, but must encode both sides and decode");

    // All that can be wrong with the folder shows before any weight is loaded.
    JsonObject config = ReadConfig(folder);
    const Family& family = FindFamily(config, /*mustTranslate=*/true);
    const Architecture architecture = ReadArchitecture(family, config);
    FolderSettings settings = ReadSettings(folder, config, architecture.spec);
    const MatchedWeights weights = MatchWeights(family, architecture, OpenCheckpoint(folder));

    // The folder's tokeniser opens beside the weights, if a thread can be had. The caller's own may expect
    // the caller's thread.
    const std::launch where =
        options.tokenizer ? std::launch::deferred : std::launch::async | std::launch::deferred;
    std::future<TextModel> text = std::async(where, [&, firstWord = settings.firstWord] {
        return OpenText(folder, config, options.tokenizer, firstWord);
    });
    const Model model = LoadModel(folder, weights,
                                  {.devID = devID,
                                   .computeType = type.value_or(AutomaticType(family, devID)),
                                   .threads = options.threads});
    Engine engine{std::move(settings), InOwnName([&] { return Generator(model, options.limits); })};
    try {
        engine.text = text.get();
    } catch (const Error&) {
        engine.textError = std::current_exception();
    }
    engine_ = std::make_shared<const Engine>(std::move(engine));
}

std::vector<Generated> Translator::TranslateTokens(const std::vector<Phrase>& sources,
                                                   const TranslateOptions& options) const {
    const SearchSettings settings = MakeSettings(engine_->settings, options);
    return InOwnName([&] {
        return engine_->generator.Generate(
            MakeRequests(engine_->settings, GetModel().Spec(), sources, options), settings,
            options.interrupt);
    });
}

Job Translator::SubmitTokens(const Phrase& source, const TranslateOptions& options) const {
    const SearchSettings settings = MakeSettings(engine_->settings, options);
    std::vector<Request> requests = MakeRequests(engine_->settings, GetModel().Spec(), {source}, options);
    return InOwnName(
        [&] { return engine_->generator.Submit(std::move(requests[0]), settings, options.interrupt); });
}

std::vector<Generated> Translator::ScoreTokens(const std::vector<Phrase>& sources,
                                               const std::vector<Phrase>& targets,
                                               const TranslateOptions& options) const {
    return InOwnName([&] {
        return engine_->generator.Generate(MakeScoringRequests(sources, targets),
                                           MakeScoringSettings(engine_->settings, options),
                                           options.interrupt);
    });
}

const Model& Translator::GetModel() const { return engine_->generator.GetModel(); }

std::string Translator::Device() const { return DeviceLabel(GetModel().Options().devID); }

std::string Translator::ComputeType() const { return DataTypeName(GetModel().Options().computeType); }

}  // namespace kbest
