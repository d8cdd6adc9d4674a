#include "command.h"

#include <kbest/device_label.h>
#include <kbest/error.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include "device_list.h"
#include "signals.h"
#include "topk_request.h"
#include "translate_request.h"

namespace kbest::command {
namespace {

template <class Integer>
bool ParseDecimal(std::string_view text, Integer& number) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    return error == std::errc{} && stop == end;
}

// CLI11's own conversion reads "010" as octal.
template <class Integer>
Integer ParseInteger(const char* option, const std::string& text) {
    Integer number = 0;
    if (ParseDecimal(text, number)) return number;
    throw CLI::ValidationError(
        option, MakeMessage('"', text, "\" is not a ", 8 * sizeof number, "-bit whole number"));
}

int ParseDevice(const std::string& text) {
    if (const std::optional<int> devID = ParseDeviceLabel(text)) return *devID;
    throw CLI::ValidationError("--device", MakeMessage('"', text, "\" is not cpu, cuda or cuda:N"));
}

TopKAlgorithm ParseAlgorithm(const std::string& text) {
    using enum TopKAlgorithm;
    for (const TopKAlgorithm algorithm : {Auto, Heap, Radix, Sort}) {
        if (text == TopKAlgorithmName(algorithm)) return algorithm;
    }
    throw CLI::ValidationError("--algorithm", MakeMessage('"', text, "\" is not auto, heap, radix or sort"));
}

using Text = const std::string&;

// Returns a function that adds an option to the command, from its name, its value's name, its help and what
// stores it.
auto OptionAdder(CLI::App* command) {
    return [command](Text name, Text value, Text help, const std::function<void(Text)>& store) {
        return command->add_option_function<std::string>(name, store, help)->type_name(value);
    };
}

CLI::App* AddTopK(CLI::App& app, TopKRequest& request) {
    CLI::App* topk = app.add_subcommand("topk", "Print or save the best k items along one axis of an array");
    const auto add = OptionAdder(topk);
    add("FILE", ".npy", "The array, as numpy.save writes it; - is standard input", [&](Text text) {
        request.input = text;
    })->required();
    add("-k", "K", "How many items to keep from each row", [&](Text text) {
        request.k = ParseInteger<std::int64_t>("-k", text);
    })->required();
    add("--dim", "D", "The axis; a negative one counts from the end (default: -1)",
        [&](Text text) { request.dim = ParseInteger<int>("--dim", text); });
    topk->add_flag("--smallest", request.smallest, "Keep the smallest items instead of the largest");
    add("--device", "cpu|cuda[:N]", "Where to run (default: cuda if there is a GPU)",
        [&](Text text) { request.devID = ParseDevice(text); });
    add("--algorithm", "auto|heap|radix|sort", "Force a family of algorithms; all give the same result",
        [&](Text text) { request.algorithm = ParseAlgorithm(text); });
    add("--values", "OUT.npy", "Save the values, and print no table",
        [&](Text text) { request.values = text; });
    add("--indices", "OUT.npy", "Save the indices as int32, and print no table",
        [&](Text text) { request.indices = text; });
    topk->add_flag("--explain", request.explain, "Print the chosen algorithm, and why it was chosen");
    return topk;
}

CLI::App* AddTranslate(CLI::App& app, TranslateRequest& request) {
    CLI::App* translate = app.add_subcommand("translate", "Translate text, line for line");
    const auto add = OptionAdder(translate);
    TextOptions& options = request.options;
    translate->add_option_function<std::vector<std::string>>(
        "FILE",
        [&](const std::vector<std::string>& names) { request.inputs.assign(names.begin(), names.end()); },
        "UTF-8 text; - or none is standard input");
    add("--model", "FOLDER", "A Hugging Face model's folder, or with pip's kbest its name on the hub",
        [&](Text text) { request.model = text; })
        ->required();
    add("--from", "CODE", "The source's language, such as en",
        [&](Text text) { options.sourceLanguage = text; });
    add("--to", "CODE", "The target's language, such as de or zh-Hant",
        [&](Text text) { options.targetLanguage = text; });
    add("--glossary", "FILE", "On each line a term, a tab and its translation",
        [&](Text text) { request.glossary = text; });
    add("--task-prefix", "TEXT", "Text before each sentence, in place of T5's own task",
        [&](Text text) { options.taskPrefix = text; });
    translate->add_flag_callback(
        "--no-split", [&] { options.splitsSentences = false; }, "Take each line for one sentence");
    CLI::Option* json =
        translate->add_flag("--jsonl", request.writesJson, "Write JSON Lines, with scores and warnings");
    const auto addCount = [&](const char* name, Text help, auto& count) {
        return add(name, "N", help, [name, &count](Text text) {
            count = ParseInteger<int>(name, text);
            if (count < 1) throw CLI::ValidationError(name, text + " is not at least 1");
        });
    };
    addCount("--n-best", "Translations for each line, at most --beams (default: 1)", options.search.nBest)
        ->needs(json);
    addCount("--beams", "The search's width (default: the model's, or 4)", options.search.beams);
    addCount("--max-length", "The most tokens of a sentence's translation", options.search.maxLength);
    add("--device", "auto|cpu|cuda[:N]", "Where to run (default: cuda if there is a GPU)",
        [&](Text text) { request.loading.device = text; });
    add("--compute-type", "TYPE",
        "float32, bfloat16, int8 on the CPU or float16 on a GPU (default: float32 on the CPU, 16 bits on a "
        "GPU)",
        [&](Text text) { request.loading.computeType = text; });
    addCount("--threads", "On the CPU (default: all cores)", request.loading.threads);
    return translate;
}

// Returns the exit status.
int Translate([[maybe_unused]] const TranslateRequest& request, [[maybe_unused]] const Console& console,
              [[maybe_unused]] const FindModel& findModel) {
#if KBEST_WITH_TRANSLATE
    return RunTranslate(request, console, findModel) ? 0 : kExitFailure;
#else
    throw Error("this kbest was built with KBEST_BUILD_TRANSLATE=OFF");
#endif
}

int Fail(std::ostream& err, int status, const std::string& message) {
    Report(err, message);
    return status;
}

}  // namespace

void Report(std::ostream& err, std::string message) {
    // Arguments and file names may hold line breaks.
    std::replace_if(
        message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, ' ');
    err << "kbest: " << message << '\n';
}

int Run(int argc, const char* const* argv, const Console& console, const FindModel& findModel) {
    std::ostream& out = console.out;
    std::ostream& err = console.err;
    CLI::App app("Exact top-k and translation, on the GPU and the CPU", "kbest");
    app.set_version_flag("--version", "kbest " KBEST_VERSION);
    app.require_subcommand(0, 1);
    TopKRequest request;
    const CLI::App* topk = AddTopK(app, request);
    TranslateRequest translation;
    const CLI::App* translate = AddTranslate(app, translation);
    const CLI::App* devices = app.add_subcommand("devices", "List the devices that kbest can use");

    try {
        app.parse(argc, argv);
        if (topk->parsed()) {
            RunTopK(request, console.in, out);
        } else if (translate->parsed()) {
            return Translate(translation, console, findModel);
        } else if (devices->parsed()) {
            ListDevices(out);
        } else {
            throw CLI::RequiredError("A command, topk, translate or devices,");
        }
    } catch (const CLI::Success& helpOrVersion) {
        app.exit(helpOrVersion, out, err);
    } catch (const CLI::ParseError& error) {
        const char* help = topk->parsed()        ? "kbest topk --help"
                           : translate->parsed() ? "kbest translate --help"
                                                 : "kbest --help";
        return Fail(err, kExitUsage, MakeMessage(error.what(), " (see ", help, ')'));
    } catch (const std::exception& error) {
        return Fail(err, kExitFailure, error.what());
    }
    return out.flush() ? 0 : Fail(err, kExitFailure, "cannot write to standard output");
}

int Main(int argc, const char* const* argv, const FindModel& findModel) {
    TakeSignalsOnThisThread();
    // The process is the command's own, and has no small signal stacks.
    setenv("KBEST_AMX", "1", /*replace=*/0);
    // Under PYTHONUNBUFFERED, C's own stdin would make a system call for each byte.
    std::ios::sync_with_stdio(false);
    // Translations that appear on the terminal show the progress themselves.
    const bool showsProgress = isatty(STDERR_FILENO) != 0 && isatty(STDOUT_FILENO) == 0;
    return Run(argc, argv, {std::cin, std::cout, std::cerr, showsProgress}, findModel);
}

}  // namespace kbest::command
