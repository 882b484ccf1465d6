// The DMA's staging registers, as in npu_dma_registers.sv.
#pragma once

#include "dma_in.h"
#include "dma_out.h"

class Dma {
 public:
  DmaIn in;
  DmaOut out;

  explicit Dma(Machine &m) : in(m), out(m), m_(m) {}

  // A transfer's levels follow its header into the records, one a cycle.
  HOT void step(u32 active) {
    busy_ = unsent_ && m_.sizes.records;
    if (unsent_ && latest_->has_record()) unsent_--, latest_->records++, m_.stir();
    if (active >> NPU_UNIT_DMA_IN & 1) in.step();
    if (active >> NPU_UNIT_DMA_OUT & 1) out.step();
  }

  // Returns false if the store stalls.
  bool store(u32 offset, u32 data, const Flags &flags) {
    if (busy_) return false;
    u32 level = offset / 4 % 4;
    if (hits(offset, NPU_DMA_COPY, kDmaLevels + 1))
      return start(Transfer::kCopy, level, data, flags);
    if (hits(offset, NPU_DMA_FILL, kDmaLevels + 1))
      return start(Transfer::kFill, level, data, flags);
    if (offset >= NPU_DMA_SHUFFLE) {
      return m_.sizes.generation < 2 ||
             (offset < NPU_DMA_GATHER ? store_shuffle(offset, data, flags)
                                      : store_gather(offset, data, flags));
    }
    if (hits(offset, NPU_DMA_COUNT, kDmaLevels)) m_.fault_if(!m_.fits_bound(data), NPU_FAULT_RANGE);
    at(offset) = data;
    return true;
  }

 private:
  u32 &at(u32 offset, u32 level = 0) { return registers_[offset / 4 + level]; }

  bool store_shuffle(u32 offset, u32 data, const Flags &flags) {
    u32 lanes = m_.sizes.dma_lanes;
    if (hits(offset, NPU_DMA_SHUFFLE, kDmaLevels + 1)) {
      m_.fault_if(!lanes, NPU_FAULT_DISABLED);
      return !lanes || start(Transfer::kShuffle, offset / 4 % 4, data, flags);
    }
    if (!lanes) return true;
    if (out.waiting(Transfer::kShuffle)) return false;
    bool fits = true;
    if (offset == NPU_DMA_ELEMENT) {
      if ((fits = data == 1 || data == 2 || data == 4)) out.pattern.element = data;
    } else if (offset == NPU_DMA_GROUP) {
      if ((fits = data - 1 < lanes)) out.pattern.group = data;
    } else if (offset == NPU_DMA_GROUP_STEP) {
      out.pattern.step = data;
    } else {
      fits = data >> 27 < lanes, out.pattern.offsets[data >> 27] = data;
    }
    m_.fault_if(!fits, NPU_FAULT_RANGE);
    return true;
  }

  bool store_gather(u32 offset, u32 data, const Flags &flags) {
    if (!m_.sizes.dma_gathers)
      return m_.fault_if(offset == NPU_DMA_GATHER, NPU_FAULT_DISABLED), true;
    if (offset > NPU_DMA_ROW_STRIDE) return true;
    if (in.gathering()) return false;
    if (offset == NPU_DMA_GATHER) return start(Transfer::kGather, 1, data, flags);
    m_.fault_if(offset == NPU_DMA_INDICES && !m_.in_scratchpad(data), NPU_FAULT_POINTER);
    m_.fault_if((offset == NPU_DMA_INDEX_BYTES && data != 4 && data != 8) ||
                    (offset == NPU_DMA_INDEX_COUNT && !m_.fits_bound(data)),
                NPU_FAULT_RANGE);
    at(offset) = data;
    return true;
  }

  bool start(Transfer::Kind kind, u32 levels, u32 size, const Flags &flags) {
    auto outside = [&](u32 address) {
      return address - m_.sizes.base >= REGISTERS_OFFSET + REGISTER_BYTES;
    };
    u32 to = at(NPU_DMA_DESTINATION), from = at(NPU_DMA_SOURCE);
    bool inward = m_.in_scratchpad(to), fill = kind == Transfer::kFill;
    bool ends = inward
                    ? fill || (kind != Transfer::kShuffle && outside(from))
                    : !fill && kind != Transfer::kGather && outside(to) && m_.in_scratchpad(from);
    m_.fault_if(!ends, NPU_FAULT_DMA_ENDS);
    m_.fault_if(size - 1 >= m_.sizes.scratchpad_bytes, NPU_FAULT_RANGE);
    if (m_.report.faults) return true;

    Transfer made{kind, at(NPU_DMA_URGENT) != 0, inward ? from : to, inward ? to : from, size};
    made.pattern = from | u64(at(NPU_DMA_PATTERN_HIGH)) << 32;
    made.indices = at(NPU_DMA_INDICES), made.index_bytes = at(NPU_DMA_INDEX_BYTES) ?: 4;
    made.rows = at(NPU_DMA_ROWS), made.row_stride = at(NPU_DMA_ROW_STRIDE);
    Direction &direction = inward ? static_cast<Direction &>(in) : out;
    const Transfer *other = fill && m_.sizes.records ? in.waiting(kind) : nullptr;
    if (!direction.has_room() || (other && other->pattern != made.pattern)) return false;
    EACH(l, levels) {
      if (at(NPU_DMA_COUNT, l) < 2) continue;
      made.counts[made.levels] = at(NPU_DMA_COUNT, l);
      made.main_strides[made.levels] =
          at(inward ? NPU_DMA_SOURCE_STRIDE : NPU_DMA_DESTINATION_STRIDE, l);
      made.scratch_strides[made.levels++] =
          at(inward ? NPU_DMA_DESTINATION_STRIDE : NPU_DMA_SOURCE_STRIDE, l);
    }
    direction.push(made, flags);
    latest_ = &direction, unsent_ = made.levels, at(NPU_DMA_URGENT) = 0;
    return true;
  }

  Machine &m_;
  u32 registers_[NPU_DMA_ROW_STRIDE / 4 + 1] = {};
  Direction *latest_ = nullptr;
  u32 unsent_ = 0;
  bool busy_ = false;
};
