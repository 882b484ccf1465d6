// One cycle of the banks' arbiter, as in npu_arbiter.sv.
#pragma once

#include "dma.h"
#include "vector.h"

HOT void arbitrate(Matrix &matrix, Vector &vector, Dma &dma, Port<kLoads> &loads) {
  Banks taken = 0, pressing = 0;
  auto by_priority = [&](auto visit) INLINED {
    matrix.each_port(visit), vector.each_port(visit);
    visit(dma.in.port), visit(dma.out.port), visit(loads);
  };
  by_priority([&](auto &port) INLINED {
    if (port.idle()) return;
    port.request();
    constexpr Role role = port.kRole;
    if (port.urgent()) port.granted = port.wanted & ~taken, taken |= port.wanted;
    bool favoured = role <= kVectorWriter ? matrix.favours_vector : matrix.favours_results;
    if (port.kOperand) pressing |= port.wanted & port.pressed;
    else if (favoured && role < kDmaIn) pressing |= port.wanted;
  });

  const Port<kVectorReader> *neighbour = nullptr;
  by_priority([&](auto &port) INLINED {
    if (port.idle()) return void(neighbour = nullptr);
    if (!port.urgent()) {
      port.granted = port.wanted & ~taken & ~(port.kOperand ? pressing & ~port.pressed : 0);
      taken |= port.granted;
    }
    if constexpr (port.kRole == kVectorReader) {
      if (neighbour && port.wanted & neighbour->granted)
        port.granted |= port.shared_with(*neighbour);
      neighbour = &port;
    }
    port.receive();
  });
}
