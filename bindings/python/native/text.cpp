#include "text.h"

#include <nanobind/stl/vector.h>

#include <optional>
#include <utility>

#include "bindings.h"

namespace kbest::python {

using nb::handle;

std::string ReadText(const Call& call, handle value, const char* name) {
    if (!nb::isinstance<nb::str>(value))
        call.FailType(name, MakeMessage("is a ", nb::inst_name(value).c_str(), " but must be a str"));
    const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogatepass"));
    if (!bytes.is_valid()) throw nb::python_error();
    return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> ReadTexts(const Call& call, handle value, const char* name) {
    if (nb::isinstance<nb::str>(value)) call.FailType(name, "is one str but must be a list of them");
    if (PyAnySet_Check(value.ptr())) call.FailType(name, "is a set, which has no order, but must be a list");
    std::vector<std::string> texts;
    for (const handle item : call.Items(value, name))
        texts.push_back(ReadText(call, item, MakeMessage(name, '[', texts.size(), ']').c_str()));
    return texts;
}

nb::str ToStr(std::string_view text) { return nb::str(text.data(), text.size()); }

#if KBEST_WITH_TRANSLATE
namespace {

Tokenizer::Side ReadSide(handle adapter, bool isTarget) {
    const auto encode = [adapter, isTarget](std::string_view text) {
        const WithGil hold;
        return nb::cast<Phrase>(adapter.attr("encode")(ToStr(text), isTarget));
    };
    return {encode, nb::cast<std::int64_t>(adapter.attr("unknown_token"))};
}

GlossaryLanguages ReadLanguages(const Call& call, handle source, handle target) {
    return {source.is_none() ? "" : ReadText(call, source, "source_language"),
            target.is_none() ? "" : ReadText(call, target, "target_language")};
}

// `terms` is a list of pairs of a term and its translations.
Glossary MakeGlossary(handle terms, handle source, handle target) {
    const Call call("Glossary");
    std::vector<GlossaryEntry> entries;
    for (const handle pair : terms)
        entries.push_back(
            {ReadText(call, pair[0], "a term"), ReadTexts(call, pair[1], "a term's translations")});
    const GlossaryLanguages languages = ReadLanguages(call, source, target);
    const WithoutGil release(/*delaysForks=*/true);
    return Glossary(std::move(entries), languages);
}

Glossary ParseGlossary(handle bytesValue, handle nameValue, handle source, handle target) {
    const Call call("Glossary");
    const auto bytes = nb::cast<nb::bytes>(bytesValue);
    const std::string_view text(bytes.c_str(), bytes.size());
    const std::string name = call.Path(nameValue, "path");
    const GlossaryLanguages languages = ReadLanguages(call, source, target);
    const WithoutGil release(/*delaysForks=*/true);
    return Glossary::Parse(text, name, languages);
}

void AddEntry(const GlossaryEntry& entry, nb::dict& entries) {
    nb::list translations;
    for (const std::string& translation : entry.translations) translations.append(ToStr(translation));
    entries[ToStr(entry.term)] = translations;
}

nb::dict Entries(const Glossary& glossary) {
    nb::dict entries;
    for (const GlossaryEntry& entry : glossary.Entries()) AddEntry(entry, entries);
    return entries;
}

// The terms of a text, with their translations. With a translation, only those that it lacks.
nb::dict Find(const Glossary& glossary, handle text, handle translationValue) {
    const Call call("Glossary");
    std::optional<std::string> translation;
    if (!translationValue.is_none()) translation = ReadText(call, translationValue, "unmet_in");
    nb::dict found;
    for (const Glossary::Match& match : glossary.Find(ReadText(call, text, "text"))) {
        if (!translation || !match.entry->IsMetBy(*translation)) AddEntry(*match.entry, found);
    }
    return found;
}

Term SpellTerm(handle translations, handle adapter, handle inAnyPlace) {
    const Call call("Glossary");
    const GlossaryEntry entry{.term = {}, .translations = ReadTexts(call, translations, "translations")};
    return entry.Spell(ReadSide(adapter, /*isTarget=*/true), call.Flag(inAnyPlace, "in_any_place"));
}

nb::str SettledText(const TextJob& job, std::size_t known) {
    return ToStr(Interruptibly(
        [&](const Generator::Interrupt& interrupt) { return job.SettledText(known, interrupt); }));
}

// A thread that holds a job's lock may be waiting for the GIL, to call a tokeniser.
void Cancel(const TextJob& job) {
    const WithoutGil release(/*delaysForks=*/false);
    job.Cancel();
}

// For a thread other than the main one, which has no signals to handle.
std::vector<std::uint64_t> TakeEnded(TextJobSet& jobs) {
    const WithoutGil release(/*delaysForks=*/false);
    return jobs.TakeEnded();
}

}  // namespace

Glossary ReadGlossary(const Call& call, handle value, const char* name) {
    if (value.is_none()) return {};
    const nb::object own = nb::getattr(value, "_glossary", nb::none());
    if (!nb::isinstance<Glossary>(own))
        call.FailType(name,
                      MakeMessage("is a ", nb::inst_name(value).c_str(), " but must be a kbest.Glossary"));
    return nb::cast<Glossary>(own);
}

Tokenizer ReadTokenizer(handle adapter) {
    Tokenizer tokenizer{.source = ReadSide(adapter, /*isTarget=*/false),
                        .target = ReadSide(adapter, /*isTarget=*/true)};
    tokenizer.decode = [adapter](const Phrase& tokens) {
        const WithGil hold;
        return ReadText(Call("Translator"), adapter.attr("decode")(tokens), "the tokeniser's text");
    };
    const nb::object frame = adapter.attr("frame")();
    tokenizer.before = nb::cast<Phrase>(frame[0]);
    tokenizer.after = nb::cast<Phrase>(frame[1]);
    for (const auto [name, tokens] : nb::cast<nb::dict>(adapter.attr("tags")()))
        tokenizer.tags[nb::str(name).c_str()] = nb::cast<Phrase>(tokens);
    return tokenizer;
}

nb::object ToPython(const TextResult& result) {
    if (result.isCancelled) return nb::none();
    nb::list hypotheses;
    for (const TextHypothesis& one : result.hypotheses)
        hypotheses.append(nb::make_tuple(ToStr(one.text), one.score, one.logProb, one.words));
    nb::list warnings;
    for (const TextWarning& one : result.warnings)
        warnings.append(nb::make_tuple(TextWarningName(one.kind), one.line, ToStr(one.message)));
    return nb::make_tuple(ToStr(result.text), hypotheses, warnings);
}

void BindText(nb::module_& module) {
    module.attr("max_glossary_bytes") = kMaxGlossaryBytes;
    nb::class_<Glossary>(module, "NativeGlossary")
        .def("size", [](const Glossary& glossary) { return glossary.Entries().size(); })
        .def("entries", Entries)
        .def("languages",
             [](const Glossary& one) {
                 return nb::make_tuple(ToStr(one.Languages().source), ToStr(one.Languages().target));
             })
        .def("find", Find, nb::arg().none(), nb::arg().none());
    Define(module, "make_glossary", MakeGlossary);
    Define(module, "parse_glossary", ParseGlossary);
    Define(module, "spell_term", SpellTerm);
    nb::class_<TextJob>(module, "TextJob")
        .def("outcome", [](const TextJob& ended) { return ToPython(ended.Get()); })
        .def("settled_text", SettledText)
        .def("cancel", Cancel);
    nb::class_<TextJobSet>(module, "TextJobSet")
        .def(nb::init<>())
        .def("add", &TextJobSet::Add)
        .def("take_ended", TakeEnded);
}
#else
Glossary ReadGlossary(const Call& /*call*/, handle /*value*/, const char* /*name*/) { return {}; }
#endif

}  // namespace kbest::python
