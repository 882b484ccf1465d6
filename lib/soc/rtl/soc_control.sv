// The registers of a run. Firmware writes those that it would in the simulators' test bench, and
// the host starts the run and reads how it went. All but `run` are cleared between runs.
module soc_control
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,

  input  request_t    offer_i,
  input  masters_t    owner_i,
  output answer_t     answer_o,

  input  logic [31:0] fetched_i,
  input  logic [3:0]  pending_i,
  input  logic [3:0]  running_i,
  input  logic        progress_i,
  input  logic        fault_i,

  output logic        running_o,
  output logic        stopped_o,
  output logic        npu_free_o
);

  logic [3:0] stop_q, stop;
  logic [31:0] value_q, pc_q, trap_value_q, data_q;
  logic [47:0] cycles_q;
  logic [HangBits:0] stuck_q;
  logic [7:0] units_q;
  logic [11:0] offset_q;
  logic timing_q, trapped_q, write_q, fault_q;
  masters_t master_q;

  function automatic logic sets(logic writes, logic [11:0] offset, int unsigned register);
    return writes && 32'(offset) == register;
  endfunction

  logic firmware;  // It stores to a register.

  assign firmware = write_q && master_q[Data];

  always_comb begin
    if (fault_q) stop = 4'(StopFault);
    else if (stuck_q[HangBits]) stop = 4'(StopHang);
    else if (sets(firmware, offset_q, BenchReturn) && pending_i != '0) stop = 4'(StopUnfinished);
    else if (sets(firmware, offset_q, BenchExit)) stop = 4'(StopExit);
    else if (sets(firmware, offset_q, BenchTrap)) stop = 4'(StopTrap);
    else if (sets(firmware, offset_q, BenchAssert)) stop = 4'(StopAssert);
    else if (sets(firmware, offset_q, BenchWrongNpu)) stop = 4'(StopWrongNpu);
    else stop = '0;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) running_o <= 1'b0;
    else if (sets(write_q && master_q[Host], offset_q, ControlRun)) running_o <= data_q[0];
  end

  always_ff @(posedge clk_i) begin
    master_q <= owner_i;
    {write_q, offset_q, data_q} <= {offer_i.write, offer_i.address[11:0], offer_i.data};
    fault_q    <= fault_i;
    npu_free_o <= stopped_o && stop_q != 4'(StopHang);
    if (!running_o) begin
      {stop_q, stopped_o, cycles_q, stuck_q, timing_q, trapped_q} <= '0;
    end else if (!stopped_o) begin
      {stop_q, stopped_o, value_q, units_q} <= {stop, stop != '0, data_q, running_i, pending_i};
      stuck_q  <= progress_i || pending_i == '0 ? '0 : stuck_q + 1'b1;
      cycles_q <= cycles_q + 48'(timing_q);
      if (!trapped_q) pc_q <= fetched_i;
      if (sets(firmware, offset_q, BenchCall)) timing_q <= 1'b1;
      if (sets(firmware, offset_q, BenchReturn)) timing_q <= 1'b0;
      if (sets(firmware, offset_q, BenchTrapPc)) {trapped_q, pc_q} <= {1'b1, data_q};
      if (sets(firmware, offset_q, BenchTrapValue)) trap_value_q <= data_q;
    end
  end

  always_comb begin
    answer_o = '{master: master_q, default: '0};
    case (32'(offset_q))
      ControlId:         answer_o.data = SystemId;
      ControlRun:        answer_o.data = 32'(running_o);
      ControlStop:       answer_o.data = 32'(stop_q);
      ControlValue:      answer_o.data = value_q;
      ControlPc:         answer_o.data = pc_q;
      ControlTrapValue:  answer_o.data = trap_value_q;
      ControlUnits:      answer_o.data = 32'(units_q);
      ControlCyclesHigh: answer_o.data = 32'(cycles_q[47:32]);
      ControlCycles:     answer_o.data = cycles_q[31:0];
      default:           ;
    endcase
  end

endmodule
