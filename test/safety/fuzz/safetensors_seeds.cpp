// Writes the fuzzer's first inputs to the current folder: each width of type, with several shapes and
// alignments.
#include <kbest/error.h>

#include <cstdint>
#include <fstream>
#include <string>
#include <utility>

int main() {
    int count = 0;
    for (const auto& [type, bytes] :
         {std::pair{"F64", 8}, {"F32", 4}, {"BF16", 2}, {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"I64", 8}}) {
        for (const auto& [shape, items] : {std::pair{"[]", 1}, {"[2,3]", 6}, {"[0,2147483648]", 0}}) {
            const int end = bytes * items;
            std::string header = kbest::MakeMessage(R"({"__metadata__":{"a":NaN},"x":{"dtype":")", type,
                                                    R"(","shape":)", shape, R"(,"data_offsets":[0,)", end,
                                                    R"(]},"y":{"dtype":"F16","shape":[1],"data_offsets":[)",
                                                    end, ',', end + 2, "]}}");
            header.append(count % 8, ' ');
            const std::uint64_t length = header.size();
            std::ofstream out(std::to_string(count++) + ".safetensors", std::ios::binary);
            out.write(reinterpret_cast<const char*>(&length), sizeof length);
            if (!(out << header << std::string(end + 2, 'x'))) return 1;
        }
    }
}
