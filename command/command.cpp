#include "command.h"

#include <kbest/device_label.h>
#include <kbest/error.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include "device_list.h"
#include "signals.h"
#include "topk_request.h"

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

CLI::App* AddTopK(CLI::App& app, TopKRequest& request) {
    CLI::App* topk = app.add_subcommand("topk", "Print or save the best k items along one axis of an array");
    using Text = const std::string&;
    const auto add = [topk](Text name, Text value, Text help, const std::function<void(Text)>& store) {
        return topk->add_option_function<std::string>(name, store, help)->type_name(value);
    };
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

int Fail(std::ostream& err, int status, std::string message) {
    // Arguments and file names may hold line breaks.
    std::replace_if(
        message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, ' ');
    err << "kbest: " << message << '\n';
    return status;
}

}  // namespace

int Run(int argc, const char* const* argv, std::istream& in, std::ostream& out, std::ostream& err) {
    CLI::App app("Exact top-k on the GPU and the CPU", "kbest");
    app.set_version_flag("--version", "kbest " KBEST_VERSION);
    app.require_subcommand(0, 1);
    TopKRequest request;
    const CLI::App* topk = AddTopK(app, request);
    const CLI::App* devices = app.add_subcommand("devices", "List the devices that kbest can use");

    try {
        app.parse(argc, argv);
        if (topk->parsed()) {
            RunTopK(request, in, out);
        } else if (devices->parsed()) {
            ListDevices(out);
        } else {
            throw CLI::RequiredError("A command, topk or devices,");
        }
    } catch (const CLI::Success& helpOrVersion) {
        app.exit(helpOrVersion, out, err);
    } catch (const CLI::ParseError& error) {
        const char* help = topk->parsed() ? "kbest topk --help" : "kbest --help";
        return Fail(err, kExitUsage, MakeMessage(error.what(), " (see ", help, ')'));
    } catch (const std::exception& error) {
        return Fail(err, kExitFailure, error.what());
    }
    return out.flush() ? 0 : Fail(err, kExitFailure, "cannot write to standard output");
}

int Main(int argc, const char* const* argv) {
    TakeSignalsOnThisThread();
    return Run(argc, argv, std::cin, std::cout, std::cerr);
}

}  // namespace kbest::command
