// The keyword options of a Python call, as one table for each C++ struct. A row reads its option, and gives
// it its place in the signature, the docstring, the type stub and the library's messages.
#pragma once

#include <kbest/error.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "call.h"
#include "errors.h"

namespace kbest::python {

// How Python writes a T.
template <class T>
struct Kind {
    std::string annotation;
    std::function<T(Call&, nb::handle value, const char* name)> read;
    std::function<nb::object(const T&)> show = [](const T&) { return nb::none(); };  // a default
};

using Words = std::vector<std::int64_t>;

// A list nested as deep as T is.
template <class T>
std::string ListAnnotation() {
    if constexpr (std::is_integral_v<T>) {
        return "int";
    } else {
        return "Iterable[" + ListAnnotation<typename T::value_type>() + "]";
    }
}

// The usual kind for each type of member. This first one is for lists.
template <class T>
Kind<T> KindOf() {
    return {ListAnnotation<T>(),
            [](Call& call, nb::handle value, const char* name) {
                return value.is_none() ? T{} : call.Nested<T>(value, name);
            },
            [](const T&) { return nb::make_tuple(); }};
}
template <>
Kind<bool> KindOf();
template <>
Kind<float> KindOf();
template <>
Kind<std::int64_t> KindOf();
template <>
Kind<std::optional<std::int64_t>> KindOf();
template <>
Kind<const XTensor*> KindOf();
template <>
Kind<TENSOR_DATA_TYPE> KindOf();
template <>
Kind<std::optional<TENSOR_DATA_TYPE>> KindOf();

// An array that may also be bool, one that is written, and a `status`.
Kind<const XTensor*> FlagsKind();
Kind<XTensor*> TargetKind();
Kind<XTensor*> StatusKind();
// An array of indices, which may also be given as a list.
Kind<const XTensor*> IndicesKind();
// An integer, with None for -1.
Kind<std::int64_t> OptionalIntegerKind();

// An enumeration whose members are these strings, in order.
template <class Enum>
Kind<Enum> ChoiceKind(const std::vector<const char*>& names) {
    return {MakeMessage("Literal[", Arguments::Quoted(names), "]"),
            [names](Call& call, nb::handle value, const char* name) {
                return static_cast<Enum>(call.Choice(value, name, names));
            },
            [names](Enum value) { return nb::str(names[static_cast<std::size_t>(value)]); }};
}

template <class T, class Owner>
struct Member {
    T Owner::*pointer;
    const char* name;
};
// Clang before 17 does not deduce these for an aggregate.
template <class T, class Owner>
Member(T Owner::*, const char*) -> Member<T, Owner>;

// NOLINTNEXTLINE(bugprone-macro-parentheses): a pointer to a member takes none
#define KBEST_MEMBER(name) (::kbest::python::Member{&Options::name, #name})

// Adds a row to `_native.fields[table]`, which the Python side reads.
void Publish(nb::module_& module, const char* table, const char* name, const std::string& annotation,
             nb::handle byDefault, const char* doc);

template <class Options>
class Fields {
public:
    // `op` is the operator's name in C++, and `python` in Python.
    Fields(nb::module_& module, const char* table, const char* op, const char* python)
        : module_(module), table_(table), op_(op) {
        Rename(op, python);
    }

    // For a name in messages that is not an option's.
    void Rename(const char* cpp, const char* python) const { python::Rename(op_, cpp, python); }

    template <class T, class Owner>
    void Add(const char* name, Member<T, Owner> member, const char* doc, const Kind<T>& kind = KindOf<T>()) {
        Publish(module_, table_, name, kind.annotation, kind.show(Options{}.*member.pointer), doc);
        Rename(member.name, name);
        Readers().emplace_back(name, [=, read = kind.read](Call& call, nb::handle value, Options& options) {
            options.*member.pointer = read(call, value, name);
        });
    }

    // One option that is a number, or an array with one for each row.
    template <class T, class Owner>
    void AddSetting(const char* name, Member<T, Owner> number, Member<const XTensor*, Owner> array,
                    const char* doc, const Kind<T>& kind = KindOf<T>()) {
        Add(name, number, doc, {kind.annotation + " | SupportsDLPack", kind.read, kind.show});
        Rename(array.name, name);
        Reader& reader = Readers().back().second;
        reader = [=, readNumber = reader](Call& call, nb::handle value, Options& options) {
            if (!nb::hasattr(value, "__dlpack__")) return readNumber(call, value, options);
            options.*array.pointer = &call.Input(value, name);
        };
    }

    // The two that most operators have.
    void AddIndexType() {
        Add("index_dtype", KBEST_MEMBER(indexType),
            "int32 or int64, as a name or a dtype. By default int64, or int32 for JAX.");
    }
    void AddStatus() {
        Add("status", KBEST_MEMBER(status),
            "An int32 or int64 array with an entry for each row or sentence, which receives its FaultKind. "
            "Bad data then raises nowhere. With JAX it is a NumPy array or, but for a search, a jax.Ref.",
            StatusKind());
    }

    // The arrays among them last as long as the call.
    static Options Read(Call& call, const nb::dict& given) {
        Options options;
        if constexpr (requires { options.indexType; }) options.indexType = call.DefaultIndexType();
        if (given.size() == 0) return options;
        for (const auto [key, value] : given) {
            const std::string_view name = nb::borrow<nb::str>(key).c_str();
            auto field = Readers().begin();
            while (field != Readers().end() && field->first != name) ++field;
            if (field == Readers().end())
                call.FailType("got", MakeMessage("an unexpected keyword argument '", name, "'"));
            field->second(call, value, options);
        }
        return options;
    }

private:
    using Reader = std::function<void(Call&, nb::handle, Options&)>;

    static std::vector<std::pair<std::string_view, Reader>>& Readers() {
        static std::vector<std::pair<std::string_view, Reader>> readers;
        return readers;
    }

    nb::module_& module_;
    const char* table_;
    const char* op_;
};

}  // namespace kbest::python
