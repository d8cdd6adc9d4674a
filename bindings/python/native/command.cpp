// The kbest command. As a program of its own, it would put a second copy of every kernel in a wheel.
#include "bindings.h"

#if KBEST_WITH_COMMAND
#include <stdexcept>
#include <string>
#include <vector>

#include "command.h"
#endif

namespace kbest::python {

namespace nb = nanobind;

// The function takes the command line as a list of bytes, and a function that gives a model's folder. It
// returns the exit status, or None if this build lacks the command.
void BindCommand(nb::module_& module) {
    module.def(
        "run_command",
        []([[maybe_unused]] const nb::list& words, [[maybe_unused]] nb::handle findModel) -> nb::object {
#if KBEST_WITH_COMMAND
            std::vector<const char*> argv;
            for (const nb::handle word : words) argv.push_back(nb::cast<nb::bytes>(word).c_str());
            const auto findFolder = [findModel](const std::string& model) {
                try {
                    return std::string(nb::cast<nb::bytes>(findModel(nb::bytes(model.c_str()))).c_str());
                } catch (const nb::python_error& error) {
                    throw std::runtime_error(nb::str(error.value()).c_str());  // without its traceback
                }
            };
            return nb::int_(command::Main(static_cast<int>(argv.size()), argv.data(), findFolder));
#else
            return nb::none();
#endif
        });
}

}  // namespace kbest::python
