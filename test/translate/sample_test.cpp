// Runs sample/translate_tokens.cpp, in a build that has the samples.
#ifdef KBEST_SAMPLE
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>

#include "translate/tiny_folder.h"

namespace kbest::test::sample {

class TranslateSample : public testing::Test {
protected:
    // The model can say only 8 and then its end, which is forced.
    TranslateSample() {
        folder.tensors["final_logits_bias"].items[8] = 64;
        folder.settings.update({{"max_new_tokens", 3}, {"forced_eos_token_id", TinyFolder::kEnd}});
        folder.Save();
    }

    // Its exit status, and all that it prints.
    std::string Run(const std::string& input, const std::string& arguments = "") const {
        folder.Write("input", input);
        const std::string command = MakeMessage("cd '", folder.Path(), "' && '" KBEST_SAMPLE "' . ",
                                                arguments, " < input > output 2>&1");
        const int status = std::system(command.c_str());
        return MakeMessage(WEXITSTATUS(status), ": ", ReadFile(folder.Path("output")));
    }

    TinyFolder folder;
};

TEST_F(TranslateSample, PrintsIdsOrText) {
    EXPECT_THAT(Run("4 5 2\r\n7 2"), testing::MatchesRegex("0: ([-0-9.e]+\t 8 8 2\n){2}"));
    folder.Write("pieces", "a\nb\n.\nd\ne\nf\ng\nh\n\u2581so\n");
    EXPECT_THAT(Run("4 5 2\n", "pieces"), testing::EndsWith("\t so so.\n"));
}

TEST_F(TranslateSample, NamesAWrongLine) {
    EXPECT_EQ(Run("4 2\nA house.\n"), "1: kbest_translate_tokens: line 2 is not a list of ids\n");
    EXPECT_THAT(Run("4 2\n99\n"), testing::StartsWith("1: kbest_translate_tokens: Translator: sentence 1: "));
}

}  // namespace kbest::test::sample
#endif
