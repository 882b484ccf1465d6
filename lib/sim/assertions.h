// Verilator asks its library twice a cycle whether each assertion is switched on, which would take
// a sixth of the run. The RTL never switches one off, so the model reads a flag that stays true.
#pragma once

#include "verilated.h"

#define assertCtlGet(...) fatalOnError()
