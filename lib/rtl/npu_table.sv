// The look-up table that all lanes of the vector engine share. It belongs to no job, so firmware
// stores to it only while that engine has none. With `TableInRam`, the lanes keep copies of their
// own, and this only passes the stores on.
module npu_table
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  store_t               store_i,
  input  logic                 pending_i,
  output logic [TableBits-1:0] table_o
);

  localparam int unsigned Words = TableWords;
  localparam int unsigned IndexBits = Words > 1 ? $clog2(Words) : 1;

  logic stores;

  assign stores = store_i.valid &&
      in_block(store_i.offset, ControlBase + ControlTable, 4 << IndexBits) &&
      32'(store_i.offset[2+:IndexBits]) < Words;

  if (TableInRam != 0) begin : gen_stores
    always_ff @(posedge clk_i) table_o <= {stores, store_i.offset[2+:IndexBits], store_i.data};
  end else begin : gen_words
    logic [Words-1:0][31:0] words_q;

    assign table_o = TableBits'(words_q);

    always_ff @(posedge clk_i) begin
      if (stores) begin
        for (int w = 0; w < Words; w++) begin
          if (store_i.offset[2+:IndexBits] == IndexBits'(w)) words_q[w] <= store_i.data;
        end
      end
    end
  end

  if ((ControlBase + ControlTable) % (4 << IndexBits) != 0) begin : gen_bad_base
    $error("The table's registers must be aligned to their size.");
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) table_holds_still : assert (!(stores && pending_i));
  end
`endif

  logic unused;
  assign unused = ^{rst_ni, pending_i};

endmodule
