// Joins the slices that DMA out's port reads into beats of the bus. A beat leaves with its last
// slice, which is never stored, so a port as wide as the bus needs no register.
module npu_dma_joiner
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                clk_i,
  input  logic                rst_ni,

  // A slice has `count_i` bytes, which go to the beat's byte `first_i` and on.
  input  logic                valid_i,
  output logic                ready_o,
  input  logic [BusBits-1:0]  first_i,
  input  slice_count_t        count_i,
  input  logic                ends_burst_i,
  input  slice_t              data_i,

  output logic                valid_o,
  input  logic                ready_i,
  output logic [BusBytes-1:0] strobes_o,
  output bus_t                data_o
);

  localparam int unsigned Slices = BusBytes / SliceBytes;

  if (SliceBytes != 1 << SliceBits || SliceBytes < 4 || SliceBytes > BusBytes) begin : gen_check
    $error("A slice must be a power of two of bytes, from 4 to those of the bus.");
  end

  logic [SliceBytes-1:0] strobes;
  logic ends_beat;

  assign strobes   = ~({SliceBytes{1'b1}} << count_i) << first_i[SliceBits-1:0];
  assign ends_beat = ends_burst_i || in_last_slice(first_i);
  assign valid_o   = valid_i && ends_beat;
  assign ready_o   = ready_i || !ends_beat;

  assign data_o[8*BusBytes-1-:8*SliceBytes] = data_i;
  assign strobes_o[BusBytes-1-:SliceBytes]  = in_last_slice(first_i) ? strobes : '0;

  for (genvar s = 0; s < Slices - 1; s++) begin : gen_slice
    slice_t data_q, data;
    logic [SliceBytes-1:0] strobes_q, held;
    logic arrives;

    assign arrives = valid_i && 32'(first_i) / SliceBytes == s;
    assign {held, data} = arrives ? {strobes, data_i} : {strobes_q, data_q};

    assign data_o[8*SliceBytes*s+:8*SliceBytes] = data;
    assign strobes_o[SliceBytes*s+:SliceBytes]  = held;

    always_ff @(posedge clk_i) data_q <= data;

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) strobes_q <= '0;
      else strobes_q <= valid_o && ready_i ? '0 : held;
    end
  end

  logic unused;
  assign unused = clk_i ^ rst_ni;

endmodule
