// The instructions are in assembly, since GCC's intrinsics do not tell it which memory they touch.
#include "matmul/dense/cpu/matrix_unit.h"

#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

#include "matmul/dense/cpu/dot_instructions.h"

namespace kbest::dense::cpu {
namespace {

// A register has kRegisterRows lines. Of weights, those are so many words of a panel.
constexpr std::int64_t kStepWords = MatrixUnit::kRegisterRows;
// The vector kernels keep up with the memory for fewer rows.
constexpr std::int64_t kLeastRows = 8;

std::atomic<bool> isPermitted = false;

// The operand of ldtilecfg, for eight registers of the full size.
struct alignas(kLineBytes) Shapes {
    std::uint8_t palette[16] = {1};
    std::uint16_t rowBytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Shapes kShapes;

template <int kRegister>
void Load(const std::byte* from, std::int64_t pitch) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kRegister) : "memory");
}

template <int kSums, int kInputs, int kWeights>
void AddProducts() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInputs), "i"(kWeights));
}

// Registers 0 to 3 hold sums, and these are their places in memory.
struct SumPlaces {
    std::byte* places[4];
    std::int64_t pitch;

    template <int kRegister = 0>
    void Start(bool fromZero) const {
        if (fromZero) asm volatile("tilezero %%tmm%c0" : : "i"(kRegister));
        if (!fromZero) Load<kRegister>(places[kRegister], pitch);
        if constexpr (kRegister < 3) Start<kRegister + 1>(fromZero);
    }

    template <int kRegister = 0>
    void Store() const {
        asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                     :
                     : "r"(places[kRegister]), "r"(pitch), "i"(kRegister)
                     : "memory");
        if constexpr (kRegister < 3) Store<kRegister + 1>();
    }
};

// Does what the block asks for while the kernel reads so many lines.
[[gnu::always_inline]] inline void LookAhead(PanelBlock& block, std::int64_t lines) {
    Prefetch(nullptr, static_cast<std::int64_t>(block.ahead), lines * block.aheadPitch);
    block.ahead += lines * block.aheadPitch;
}

// One register of rows by the four panels.
void MultiplyWide(const TileRows& rows, PanelBlock block) {
    const SumPlaces sums{
        {rows.sums, rows.sums + kLineBytes, rows.sums + 2 * kLineBytes, rows.sums + 3 * kLineBytes},
        rows.sumPitch};
    sums.Start(rows.startsSums);
    for (std::int64_t word = 0; word < block.depth; word += kStepWords) {
        const std::byte* const lines = block.lines + word * kLineBytes;
        Load<4>(rows.inputs + word * kWordBytes, rows.inputPitch);
        Load<6>(lines, kLineBytes);
        AddProducts<0, 4, 6>();
        Load<7>(lines + block.panelPitch, kLineBytes);
        AddProducts<1, 4, 7>();
        LookAhead(block, 2 * kStepWords);
        Load<5>(lines + 2 * block.panelPitch, kLineBytes);
        AddProducts<2, 4, 5>();
        Load<6>(lines + 3 * block.panelPitch, kLineBytes);
        AddProducts<3, 4, 6>();
        LookAhead(block, 2 * kStepWords);
    }
    sums.Store();
}

// Two registers of rows by two panels at a time, which takes the fewest loads.
void MultiplySquares(const TileRows& rows, PanelBlock block) {
    const std::byte* const lowerInputs = rows.inputs + MatrixUnit::kRegisterRows * rows.inputPitch;
    for (std::int64_t panel = 0; panel < kStripPanels; panel += 2) {
        std::byte* const upper = rows.sums + panel * kLineBytes;
        std::byte* const lower = upper + MatrixUnit::kRegisterRows * rows.sumPitch;
        const SumPlaces sums{{upper, upper + kLineBytes, lower, lower + kLineBytes}, rows.sumPitch};
        sums.Start(rows.startsSums);
        for (std::int64_t word = 0; word < block.depth; word += kStepWords) {
            const std::byte* const lines = block.lines + panel * block.panelPitch + word * kLineBytes;
            Load<4>(rows.inputs + word * kWordBytes, rows.inputPitch);
            Load<6>(lines, kLineBytes);
            AddProducts<0, 4, 6>();
            Load<7>(lines + block.panelPitch, kLineBytes);
            AddProducts<1, 4, 7>();
            Load<5>(lowerInputs + word * kWordBytes, rows.inputPitch);
            AddProducts<2, 5, 6>();
            AddProducts<3, 5, 7>();
            LookAhead(block, 2 * kStepWords);
        }
        sums.Store();
    }
}

}  // namespace

void MatrixUnit::LookForPermission() {
    // These are ARCH_GET_XCOMP_PERM, ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
    constexpr int kGetPermitted = 0x1022;
    constexpr int kRequest = 0x1023;
    constexpr int kTileData = 18;
    if (isPermitted || !ChosenDotInstructions().amxInt8) return;
    if (const char* const setting = std::getenv("KBEST_AMX")) {
        if (std::string_view(setting) == "0") return;
        if (std::string_view(setting) == "1") syscall(SYS_arch_prctl, kRequest, kTileData);
    }
    std::uint64_t features = 0;
    if (syscall(SYS_arch_prctl, kGetPermitted, &features) == 0 && (features >> kTileData & 1) != 0)
        isPermitted = true;
}

bool MatrixUnit::Suits(const Weight& weight, std::int64_t rows) {
    return weight.matrix.type == X_INT8 && rows >= kLeastRows &&
           weight.Inputs() % (kStepWords * kWordBytes) == 0 && isPermitted && ChosenDotInstructions().amxInt8;
}

MatrixUnit::MatrixUnit(bool isOn) : isOn_(isOn) {
    if (isOn_) asm volatile("ldtilecfg %0" : : "m"(kShapes));
}

// Released registers need no saving when the thread is switched out.
MatrixUnit::~MatrixUnit() {
    if (isOn_) asm volatile("tilerelease");
}

void MatrixUnit::Multiply(const TileRows& rows, std::int64_t count, const PanelBlock& block) {
    const TileRows own = rows;  // a copy, which stays in registers
    count <= kRegisterRows ? MultiplyWide(own, block) : MultiplySquares(own, block);
}

}  // namespace kbest::dense::cpu

#else

namespace kbest::dense::cpu {

void MatrixUnit::LookForPermission() {}
bool MatrixUnit::Suits(const Weight& /*weight*/, std::int64_t /*rows*/) { return false; }
MatrixUnit::MatrixUnit(bool isOn) : isOn_(isOn) {}
MatrixUnit::~MatrixUnit() = default;
void MatrixUnit::Multiply(const TileRows& /*rows*/, std::int64_t /*count*/, const PanelBlock& /*block*/) {}

}  // namespace kbest::dense::cpu

#endif
