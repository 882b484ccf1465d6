// A unit's queue of jobs, with their flags, counters and spans.
#pragma once

#include "machine.h"

constexpr u32 kDeepestQueue = 8;

// Says for each unit how many of its jobs must have finished.
struct Flags {
  u32 jobs[kUnits];
};

struct Queue {
  u32 pushed = 0, opened = 0, finished = 0;  // An open job has its flags set.
  Flags awaited[kDeepestQueue];
  Cycle pushed_at[kDeepestQueue], opened_at[kDeepestQueue];
  bool moving = false, blocked = false;  // These describe the current cycle.
  Cycle conflict_at = 0;                 // A port lost a bank in the cycle before this one.
  Cycle started = 0, moved = 0;          // These describe the oldest job.

  u32 unfinished() const { return pushed - finished; }
  bool running() const { return opened != finished; }

  void push(const Flags &flags, Machine &m) {
    awaited[pushed % kDeepestQueue] = flags, pushed_at[pushed % kDeepestQueue] = m.now;
    pushed++, m.stir();
  }

  u32 activity(Cycle now) const {
    return moving               ? NPU_ACTIVITY_BUSY
           : !running()         ? NPU_ACTIVITY_FLAG
           : conflict_at == now ? NPU_ACTIVITY_CONFLICT
           : blocked            ? NPU_ACTIVITY_BLOCKED
                                : NPU_ACTIVITY_STARVED;
  }
};
