// Cuts runs into chunks at multiples of `Boundary` in main memory, one a cycle.
module npu_dma_cutter
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Boundary = SliceBytes
) (
  input  logic   clk_i,
  input  logic   rst_ni,

  output logic   room_o,
  input  logic   push_i,
  input  run_t   run_i,

  output logic   valid_o,
  input  logic   ready_i,
  output chunk_t chunk_o
);

  localparam int unsigned Bits = $clog2(Boundary);
  localparam int unsigned FurtherBits = RunBits > Bits ? RunBits - Bits + 1 : 1;

  if (Boundary != 1 << Bits || Boundary > BurstBytes) begin : gen_check
    $error("Boundary must be a power of two, and no more than a burst.");
  end

  typedef logic [FurtherBits-1:0] further_t;
  typedef logic [Bits-1:0] offset_t;

  further_t further_q, further;  // So many chunks follow this one.
  offset_t last_q, last, first;  // The run ends at offset `last` of its last chunk.
  logic [Bits:0] count_q;
  logic [31:0] main_q;
  addr_t scratch_q;
  manner_t manner_q;
  logic last_run_q, more_q, moves;

  assign moves  = !valid_o || ready_i;
  assign room_o = moves && !more_q;

  always_comb begin
    if (more_q) begin
      first = '0;
      {further, last} = {further_q - 1'b1, last_q};
    end else begin
      first = run_i.main[Bits-1:0];
      {further, last} = (FurtherBits + Bits)'(run_i.size_less_one) + (FurtherBits + Bits)'(first);
    end
  end

  always_ff @(posedge clk_i) begin
    if (moves) begin
      {further_q, last_q} <= {further, last};
      count_q <= {1'b0, further == '0 ? last - first : ~first} + 1'b1;
      if (more_q) begin
        main_q    <= {main_q[31:Bits] + 1'b1, offset_t'(0)};
        scratch_q <= scratch_q + addr_t'(count_q);
      end else begin
        {manner_q, last_run_q} <= {run_i.manner, run_i.ends_job};
        {scratch_q, main_q}    <= {run_i.scratch, run_i.main};
      end
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) {valid_o, more_q} <= '0;
    else if (moves) {valid_o, more_q} <= more_q || push_i ? {1'b1, further != '0} : '0;
  end

  assign chunk_o = '{
    manner: manner_q,
    ends_job: last_run_q && !more_q,
    ends_run: !more_q,
    count: $bits(chunk_o.count)'(count_q),
    scratch: scratch_q,
    main: main_q
  };

  npu_handshake #(
    .Width($bits(chunk_t))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (chunk_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (push_i) push_has_room : assert (room_o);
      if (valid_o) begin
        chunk_fits : assert (count_q != '0 && main_q % Boundary + 32'(count_q) <= Boundary);
      end
    end
  end
`endif

endmodule
