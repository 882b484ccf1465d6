// Expands RV32C's instructions to those of 32 bits.
#pragma once

#include "machine.h"

enum Opcode : u32 {
  kLoad = 0x03,
  kFence = 0x0f,
  kImmediate = 0x13,
  kAuipc = 0x17,
  kStore = 0x23,
  kRegister = 0x33,
  kLui = 0x37,
  kBranch = 0x63,
  kJalr = 0x67,
  kJal = 0x6f,
  kSystem = 0x73,
};

constexpr u32 kIllegal = ~0u, kEcall = kSystem, kEbreak = 1 << 20 | kSystem;

inline u32 expanded(u32 c) {
  // This moves bits `high` to `low` of the instruction to bit `to` and up.
  auto at = [c](u32 high, u32 low, u32 to) {
    return (c >> low & ((2u << (high - low)) - 1)) << to;
  };
  auto sign = [c](u32 to) { return -(c >> 12 & 1) << to; };
  auto i_type = [](u32 code, u32 mode, u32 rd, u32 rs, u32 immediate) {
    return immediate << 20 | rs << 15 | mode << 12 | rd << 7 | code;
  };
  auto store = [&](u32 base, u32 value, u32 offset) {
    return i_type(kStore, 2, offset & 31, base, (offset & ~31u) | value);
  };
  const u32 rd = at(11, 7, 0), rs2 = at(6, 2, 0), high = 8 + at(9, 7, 0), low = 8 + at(4, 2, 0);
  const u32 small = sign(5) | rs2, word = at(12, 10, 3) | at(6, 6, 2) | at(5, 5, 6);
  const bool bit12 = c >> 12 & 1;
  switch ((c & 3) * 010 + (c >> 13)) {
    case 000: {  // c.addi4spn
      u32 offset = at(12, 11, 4) | at(10, 7, 6) | at(6, 6, 2) | at(5, 5, 3);
      return offset ? i_type(kImmediate, 0, low, 2, offset) : kIllegal;
    }
    case 002: return i_type(kLoad, 2, low, high, word);
    case 006: return store(high, low, word);
    case 010: return i_type(kImmediate, 0, rd, rd, small);
    case 011:    // c.jal
    case 015: {  // c.j
      u32 offset = sign(11) | at(11, 11, 4) | at(10, 9, 8) | at(8, 8, 10) | at(7, 7, 6) |
                   at(6, 6, 7) | at(5, 3, 1) | at(2, 2, 5);
      return ((offset & ~1u) | bit12) << 20 | (offset & 0xff000) | (c >> 15 ? 0 : 1) << 7 | kJal;
    }
    case 012: return i_type(kImmediate, 0, rd, 0, small);
    case 013:  // c.addi16sp and c.lui
      if (!small) return kIllegal;
      if (rd != 2) return small << 12 | rd << 7 | kLui;
      return i_type(kImmediate, 0, 2, 2,
                    sign(9) | at(6, 6, 4) | at(5, 5, 6) | at(4, 3, 7) | at(2, 2, 5));
    case 014: {
      u32 kind = at(11, 10, 0), operation = at(6, 5, 0);
      if (kind == 2) return i_type(kImmediate, 7, high, high, small);
      if (bit12) return kIllegal;
      if (kind < 2) return i_type(kImmediate, 5, high, high, kind << 10 | rs2);
      return i_type(kRegister, "\0\4\6\7"[operation], high, high, !operation << 10 | low);
    }
    case 016:    // c.beqz
    case 017: {  // c.bnez
      u32 offset = sign(8) | at(11, 10, 3) | at(6, 5, 6) | at(4, 3, 1) | at(2, 2, 5);
      return i_type(kBranch, c >> 13 & 1, (offset & 30) | bit12, high, offset & ~31u);
    }
    case 020: return bit12 ? kIllegal : i_type(kImmediate, 1, rd, rd, rs2);
    case 022:
      return rd ? i_type(kLoad, 2, rd, 2, at(12, 12, 5) | at(6, 4, 2) | at(3, 2, 6)) : kIllegal;
    case 024:  // c.mv, c.add, c.jr, c.jalr and c.ebreak
      if (rs2) return i_type(kRegister, 0, rd, bit12 ? rd : 0, rs2);
      return rd ? i_type(kJalr, 0, bit12, rd, 0) : bit12 ? kEbreak : kIllegal;
    case 026: return store(2, rs2, at(12, 9, 2) | at(8, 7, 6));
    default: return kIllegal;
  }
}
