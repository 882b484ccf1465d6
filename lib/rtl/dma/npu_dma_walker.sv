// Walks a transfer's runs, and cuts each into chunks at multiples of `Boundary` in main memory.
// A fill has no address in main memory, so it is cut by its scratchpad address.
module npu_dma_walker
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Boundary = 64,
  parameter  bit          Fills    = 1'b0,
  localparam int unsigned Bits     = $clog2(Boundary)
) (
  input  logic            clk_i,
  input  logic            rst_ni,

  input  transfer_t       transfer_i,

  input  logic            step_i,
  output logic [31:0]     main_o,
  output addr_t           scratch_o,
  output logic [Bits-1:0] size_less_one_o,
  output logic            ends_run_o,
  output logic            ends_job_o
);

  // These registers are 0 between jobs. Entry l of the offsets sums levels l and above.
  addr_t position_q;
  bound_t [DmaLevels-1:0] indices_q;
  logic [DmaLevels-1:0][31:0] main_offsets_q;
  addr_t [DmaLevels-1:0] scratch_offsets_q;

  addr_t left;
  logic [Bits-1:0] room;
  logic [1:0] level;  // This level advances when the run ends.

  assign scratch_o = transfer_i.scratch + scratch_offsets_q[0] + position_q;
  assign main_o = Fills && transfer_i.fill ? 32'(scratch_o) :
                                             transfer_i.main + main_offsets_q[0] + 32'(position_q);

  assign left            = transfer_i.size_less_one - position_q;
  assign room            = ~main_o[Bits-1:0];
  assign ends_run_o      = 32'(left) <= 32'(room);
  assign size_less_one_o = ends_run_o ? Bits'(left) : room;
  assign ends_job_o      = ends_run_o && level == 2'(DmaLevels);

  always_comb begin
    level = 2'(DmaLevels);
    for (int l = DmaLevels - 1; l >= 0; l--) begin
      if (2'(l) < transfer_i.levels && indices_q[l] != transfer_i.counts[l]) level = 2'(l);
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {position_q, indices_q, main_offsets_q, scratch_offsets_q} <= '0;
    end else if (step_i) begin
      position_q <= ends_run_o ? '0 : position_q + addr_t'(room) + 1'b1;
      if (ends_job_o) begin
        {indices_q, main_offsets_q, scratch_offsets_q} <= '0;
      end else if (ends_run_o) begin
        for (int l = 0; l < DmaLevels; l++) begin
          if (2'(l) <= level) begin
            indices_q[l]         <= 2'(l) == level ? indices_q[l] + 1'b1 : '0;
            main_offsets_q[l]    <= main_offsets_q[level] + transfer_i.main_strides[level];
            scratch_offsets_q[l] <= scratch_offsets_q[level] + transfer_i.scratch_strides[level];
          end
        end
      end
    end
  end

  logic unused;
  assign unused = transfer_i.urgent;

endmodule
