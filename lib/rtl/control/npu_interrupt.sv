// The interrupt's registers. Its line is high while an enabled bit of the status is set.
module npu_interrupt
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                  clk_i,
  input  logic                  rst_ni,

  input  logic                  set_enable_i,
  input  logic                  clear_i,
  input  logic [Interrupts-1:0] data_i,

  input  logic                  notify_i,  // This asks for `done` after `jobs_i` more jobs.
  input  jobs_t [Units-1:0]     jobs_i,
  input  logic [Units-1:0]      done_i,
  input  logic                  new_fault_i,

  output logic [Interrupts-1:0] enable_o,
  output logic [Interrupts-1:0] status_o,
  output logic                  interrupt_o
);

  jobs_t [Units-1:0] awaited, awaited_q;
  logic armed_q;
  logic [Interrupts-1:0] events, enable_d, status_d;

  always_comb begin
    awaited                = notify_i ? jobs_i : awaited_q;
    events[InterruptDone]  = armed_q && awaited_q == '0;
    events[InterruptFault] = new_fault_i;
    enable_d               = set_enable_i ? data_i : enable_o;
    status_d               = (clear_i ? status_o & ~data_i : status_o) | events;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {awaited_q, armed_q, enable_o, status_o, interrupt_o} <= '0;
    end else begin
      for (int u = 0; u < Units; u++) begin
        awaited_q[u] <= awaited[u] - jobs_t'(done_i[u] && awaited[u] != '0);
      end
      armed_q     <= notify_i || armed_q && !events[InterruptDone];
      enable_o    <= enable_d;
      status_o    <= status_d;
      interrupt_o <= (enable_d & status_d) != '0;  // Other clock domains need a flip-flop here.
    end
  end

endmodule
