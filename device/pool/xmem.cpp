#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/xmem.h>

#include <algorithm>
#include <deque>

#include "device_name.h"
#include "pool/xmem_state.h"

namespace kbest {
namespace {

// Needs the state's lock.
void ReleasePiece(detail::XMemState& state, void* p) {
    if (p == nullptr || state.mode == UNI_FREE) return;
    if (state.pieces.erase(p) == 0) {
        throw InvalidArgument(
            "XMem::Release: the pointer is not from this pool's Alloc, or was released already");
    }
}

void CheckArena(const char* caller, MEMPOOL_MODE mode) {
    if (mode == UNI_FREE) return;
    throw InvalidArgument(MakeMessage(caller, ": the pool is FREE_ON_THE_FLY but pins need UNI_FREE"));
}

}  // namespace

XMem::XMem() : XMem(-1, FREE_ON_THE_FLY) {}

XMem::XMem(int myDevID, MEMPOOL_MODE myMode, MTYPE blockSize, int blockNum, MTYPE bufSize) {
    Initialize(myDevID, myMode, blockSize, blockNum, bufSize);
}

XMem::XMem(std::shared_ptr<detail::XMemState> state)
    : devID(state->devID), mode(state->mode), state_(std::move(state)) {}

XMem::~XMem() = default;

void XMem::Initialize(int myDevID, MEMPOOL_MODE myMode, MTYPE blockSize, int /*blockNum*/,
                      MTYPE /*bufSize*/) {
    GDevs.CheckDevice(myDevID, "XMem");
    state_ = std::make_shared<detail::XMemState>(std::max(myDevID, -1), myMode, blockSize);
    devID = state_->devID;
    mode = myMode;
}

std::shared_ptr<XMem> XMem::Share() const { return std::shared_ptr<XMem>(new XMem(state_)); }

std::shared_ptr<void> XMem::AllocShared(MTYPE bytes, const Stream& stream) {
    return bytes == 0 ? nullptr : state_->cache->TakeShared(bytes, stream);
}

void* XMem::Alloc(MTYPE bytes, const Stream& stream) {
    if (bytes == 0) return nullptr;
    if (state_->mode == UNI_FREE) return state_->arena.Take(bytes, stream);
    std::shared_ptr<void> piece = AllocShared(bytes, stream);
    void* const p = piece.get();
    const std::lock_guard lock(state_->mutex);
    state_->pieces.emplace(p, std::move(piece));
    return p;
}

void* XMem::Alloc(int myDevID, MTYPE bytes) {
    detail::CheckPoolDevice("XMem::Alloc", state_->devID, myDevID);
    return Alloc(bytes);
}

void XMem::Release(void* p) {
    const std::lock_guard lock(state_->mutex);
    ReleasePiece(*state_, p);
}

void XMem::Release(int myDevID, void* p, MTYPE /*bytes*/) {
    detail::CheckPoolDevice("XMem::Release", state_->devID, myDevID);
    Release(p);
}

void XMem::Release(void* p, MTYPE /*bytes*/, MTYPE signature) {
    const std::lock_guard lock(state_->mutex);
    if (signature == state_->signature) ReleasePiece(*state_, p);
}

MTYPE XMem::GetSignature() const {
    const std::lock_guard lock(state_->mutex);
    return state_->signature;
}

void XMem::Clear() {
    const std::lock_guard lock(state_->mutex);
    ++state_->signature;
    state_->pieces.clear();
    state_->arena.Clear();
}

void XMem::SetPin() {
    CheckArena("SetPin", state_->mode);
    state_->arena.SetPin();
}

void XMem::BackToPin() {
    CheckArena("BackToPin", state_->mode);
    state_->arena.BackToPin();
}

void XMem::ClearAll() {
    Clear();
    ClearBuf();
}

void XMem::SetCap(MTYPE bytes) { state_->cache->SetCap(bytes); }

MTYPE XMem::GetCap() const { return state_->cache->Cap(); }

void XMem::Trim(MTYPE keepBytes) { state_->cache->Trim(keepBytes); }

XMemStats XMem::GetStats() const { return state_->cache->Stats(); }

// Never destroyed, so that global tensors can be. The host's pool is apart, so that it does not start CUDA.
XMem* XMemManager::GetMem(int devID) const {
    if (devID < 0) {
        static auto* const hostPool = new XMem;
        return hostPool;
    }
    GDevs.CheckDevice(devID, "GMems");
    static auto* const gpuPools = [] {
        auto* const pools = new std::deque<XMem>;
        for (int i = 0; i < GDevs.GetGPUCount(); ++i) pools->emplace_back(i, FREE_ON_THE_FLY);
        return pools;
    }();
    return &(*gpuPools)[devID];
}

}  // namespace kbest
