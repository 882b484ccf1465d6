// The control port: takes the core's accesses to the registers and the scratchpad, one a cycle.
//
// An access is registered and then carried out, so the port's outputs depend on registers only.
// Its response comes in the next cycle, unless it stalls; a load from the scratchpad takes one
// more. After a fault no register stalls, so that the fault can be read. An address that is
// not the NPU's and a store to part of a register are errors, and have no effect.
//
// A store to the scratchpad is answered before it lands, so other accesses wait for it.
module npu_control
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,

  input  logic        req_i,
  input  logic        we_i,
  input  logic [3:0]  be_i,
  input  logic [31:0] addr_i,
  input  logic [31:0] wdata_i,
  output logic        gnt_o,
  output logic        rvalid_o,
  output logic [31:0] rdata_o,
  output logic        err_o,

  output store_t      store_o,
  output logic        fresh_o,  // The store is on offer for the first time.
  output logic        enabled_o,
  output flags_t      flags_o,
  input  status_t     status_i[Units],
  input  faults_t     faults_i,
  output logic        fault_o,
  output logic        interrupt_o,
  input  logic [31:0] counters_i[Counters],

  output request_t    request_o,
  input  banks_t      grant_i,
  output poke_t       poke_o,
  input  logic        poked_i,
  input  logic        poking_i,
  input  word_t       words_i[Banks]
);

  // The kind of an access is decoded as it comes in, so every block gets it from a register.
  logic held_q, stores_q, pokes_q, loads_q, loaded_q, offered_q;
  logic [3:0] be_q;
  logic [31:0] wdata_q;
  logic [(AddrBits > OffsetBits ? AddrBits : OffsetBits)-1:0] addr_q;
  logic [OffsetBits-1:0] offset;
  logic to_scratchpad, to_registers;

  assign to_scratchpad = in_scratchpad(addr_i);
  assign to_registers  = addr_i >> OffsetBits == RegistersBase >> OffsetBits;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {held_q, stores_q, pokes_q, loads_q, err_o} <= '0;
    end else if (gnt_o) begin
      held_q   <= req_i;
      stores_q <= req_i && to_registers && we_i && be_i == '1;
      pokes_q  <= req_i && to_scratchpad && we_i;
      loads_q  <= req_i && to_scratchpad && !we_i;
      err_o    <= req_i && (to_registers ? we_i && be_i != '1 && be_i != '0 : !to_scratchpad);
    end
  end

  always_ff @(posedge clk_i) begin
    if (gnt_o && req_i) {be_q, addr_q, wdata_q} <= {be_i, addr_i[$high(addr_q):2], 2'b0, wdata_i};
  end

  assign offset  = addr_q[OffsetBits-1:0];
  assign store_o = '{valid: stores_q && !poking_i, offset: offset, data: wdata_q};
  assign fresh_o = store_o.valid && !offered_q;

  ////////////////
  // Scratchpad //
  ////////////////

  word_t word[1];

  always_comb begin
    request_o = '0;
    request_o.banks = banks_t'(loads_q && !loaded_q && !poking_i) << addr_q[3+:BankBits];
    for (int k = 0; k < LineBits; k++) request_o.line[k] = {Banks{addr_q[3+BankBits+k]}};
  end

  assign poke_o = '{
    valid: pokes_q,
    address: addr_t'(addr_q),
    strobes: be_q,
    data: wdata_q
  };

  npu_funnel #(
    .From(Banks)
  ) u_funnel (
    .clk_i,
    .granted_i(grant_i),
    .words_i,
    .words_o  (word)
  );

  ///////////
  // Flags //
  ///////////

  // A job that is further back than any queue is long needs no waiting for, like job 0.
  function automatic jobs_t recent(logic [7:0] n);
    return 32'(n) > DmaQueueDepth ? '0 : jobs_t'(n);
  endfunction

  // Returns how many more jobs a unit must finish until the n-th latest of them is done.
  function automatic jobs_t jobs_until(jobs_t n, jobs_t unfinished);
    return n == '0 || n > unfinished ? '0 : unfinished - n + 1'b1;
  endfunction

  jobs_t [Units-1:0] named, after_q;
  logic [1:0][15:0] transfers_q;
  faults_t faults, faults_q, known_q;
  jobs_t [Units-1:0] awaited;  // If the store on offer holds flags, it awaits these jobs.
  logic stalled, queued;

  function automatic logic sets(logic valid, logic [OffsetBits-1:0] at, int unsigned register);
    return valid && hits(at, ControlBase + register, 1);
  endfunction

  for (genvar u = 0; u < Units; u++) begin : gen_flags
    assign named[u]         = recent(wdata_q[8*u+:8]);
    assign flags_o.after[u] = jobs_until(after_q[u], status_i[u].unfinished);
    assign flags_o.done[u]  = status_i[u].done;
    assign awaited[u]       = jobs_until(named[u], status_i[u].unfinished);
  end

  always_comb begin
    {queued, faults} = {1'b0, faults_i};
    stalled = sets(store_o.valid, offset, ControlWait) && awaited != '0;
    for (int u = 0; u < Units; u++) begin
      stalled |= status_i[u].stall;
      queued |= status_i[u].queued;
      faults |= status_i[u].faults;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {after_q, enabled_o, transfers_q, faults_q, known_q, loaded_q, offered_q} <= '0;
    end else begin
      if (sets(store_o.valid, offset, ControlEnable)) enabled_o <= wdata_q[0];
      if (sets(store_o.valid, offset, ControlAfter)) after_q <= named;
      if (queued) after_q <= '0;
      if (status_i[UnitDmaIn].queued) transfers_q[0] <= transfers_q[0] + 1'b1;
      if (status_i[UnitDmaOut].queued) transfers_q[1] <= transfers_q[1] + 1'b1;
      faults_q  <= faults_q | faults;
      known_q   <= faults_q;
      loaded_q  <= grant_i != '0;
      offered_q <= store_o.valid && !rvalid_o;
    end
  end

  logic [Interrupts-1:0] interrupt_enable, interrupt_status;

  npu_interrupt u_interrupt (
    .clk_i,
    .rst_ni,
    .set_enable_i(sets(store_o.valid, offset, ControlInterruptEnable)),
    .clear_i     (sets(store_o.valid, offset, ControlInterruptStatus)),
    .data_i      (wdata_q[Interrupts-1:0]),
    .notify_i    (sets(store_o.valid, offset, ControlNotify)),
    .jobs_i      (awaited),
    .done_i      (flags_o.done),
    .new_fault_i (faults_q != known_q),
    .enable_o    (interrupt_enable),
    .status_o    (interrupt_status),
    .interrupt_o
  );

  //////////////
  // Response //
  //////////////

  always_comb begin
    if (pokes_q) rvalid_o = poked_i;
    else if (loads_q) rvalid_o = loaded_q;
    else rvalid_o = held_q && !poking_i && (!stalled || fault_o);
  end

  always_comb begin
    rdata_o = '0;
    if (loads_q) begin
      rdata_o = word[0][32*addr_q[2]+:32];
    end else if (hits(offset, ControlBase + ControlCounter, Counters)) begin
      rdata_o = counters_i[offset[2+:$clog2(Counters)]];
    end else begin
      case (32'(offset) - ControlBase)
        ControlId:              rdata_o = Id;
        ControlFault:           rdata_o = 32'(faults_q);
        ControlQueued:          rdata_o = transfers_q;
        ControlInterruptEnable: rdata_o = 32'(interrupt_enable);
        ControlInterruptStatus: rdata_o = 32'(interrupt_status);
        default:                ;
      endcase
    end
  end

  assign gnt_o   = !held_q || rvalid_o;
  assign fault_o = faults_q != '0;

endmodule
