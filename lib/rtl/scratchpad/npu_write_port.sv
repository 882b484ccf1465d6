// Writes some of the bytes of each row of a beat, at any alignment.
//
// The port holds two beats, and writes them in order, from the cycle after it takes them. A beat's
// tag shows how far it has got, so that its owner can tell when it has landed.
module npu_write_port
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Rows      = 1,
  parameter  int unsigned Bytes     = 8,  // Each row has so many bytes.
  parameter  int unsigned TagBits   = 1,
  localparam int unsigned Block     = block_bytes(Bytes),
  localparam int unsigned BlockBits = $clog2(Block)
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  // Each row writes `counts_i` bytes, from its byte `first_i` on.
  input  logic                 valid_i,
  output logic                 ready_o,
  input  addr_t                addresses_i[Rows],
  input  logic [BlockBits:0]   counts_i   [Rows],
  input  logic [BlockBits-1:0] first_i,
  input  logic [8*Bytes-1:0]   data_i     [Rows],
  input  logic                 urgent_i,
  input  logic [TagBits-1:0]   tag_i,

  // Each of these is 0 if there is no such beat.
  output logic [TagBits-1:0]   tag_o,  // This beat is on `write_o`.
  output logic [TagBits-1:0]   pending_o,  // This is the OR of the tags that the port holds.
  output logic [TagBits-1:0]   written_o,  // This beat was written in the cycle before.
  output logic                 conflict_o,  // A word lost its bank in the cycle before.

  output request_t             request_o,
  input  banks_t               grant_i,
  output write_t               write_o
);

  localparam int unsigned Taps = taps_for(Rows, Bytes, RowTaps);
  localparam int unsigned Span = 1 << $clog2(Bytes);  // A row's bytes differ modulo this.

  typedef logic [BlockBits-1:0] turn_t;

  typedef struct packed {
    logic [BlockBits:0] count;
    addr_t              address;
  } place_t;

  typedef struct packed {
    turn_t              turn;
    logic [8*Bytes-1:0] data;
  } row_t;

  place_t [Rows-1:0] new_places, places;
  row_t [Rows-1:0] new_rows, rows;
  logic [Rows-1:0] done;
  logic [TagBits-1:0] second_tag_q, next_tag;
  logic place_room, row_room, push, has_places, held, load, urgent, urgent_q;

  always_comb begin
    for (int r = 0; r < Rows; r++) begin
      new_places[r] = '{count: counts_i[r], address: addresses_i[r]};
      new_rows[r] = '{
        turn: first_i - turn_t'(addresses_i[r]) & turn_t'(Span - 1),
        data: data_i[r]
      };
    end
  end

  assign ready_o   = place_room && row_room;
  assign push      = valid_i && ready_o;
  assign load      = !held || &done;
  assign next_tag  = second_tag_q | (push ? tag_i : '0);
  assign pending_o = second_tag_q | tag_o;

  // The older beat's places are in the accesses, and the younger one's wait here.
  npu_fifo #(
    .Width      (1 + $bits(places)),
    .Depth      (1),
    .FallThrough(1'b1)
  ) u_places (
    .clk_i,
    .rst_ni,
    .valid_i(push),
    .ready_o(place_room),
    .data_i ({urgent_i, new_places}),
    .valid_o(has_places),
    .ready_i(load),
    .data_o ({urgent, places})
  );

  npu_fifo #(
    .Width($bits(rows))
  ) u_rows (
    .clk_i,
    .rst_ni,
    .valid_i(push),
    .ready_o(row_room),
    .data_i (new_rows),
    .valid_o(held),
    .ready_i(load),
    .data_o (rows)
  );

  always_ff @(posedge clk_i) if (load) urgent_q <= urgent;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {tag_o, second_tag_q, written_o, conflict_o} <= '0;
    end else begin
      if (load) tag_o <= next_tag;
      second_tag_q <= load ? '0 : next_tag;
      written_o    <= load ? tag_o : '0;
      conflict_o   <= !load;
    end
  end

  window_t windows[Rows];
  logic [Taps-1:0] wanted[Rows], granted[Rows];
  logic [8*Block-1:0] data[Rows];
  logic [2*Block-1:0] strobes[Rows];

  npu_taps #(
    .Rows (Rows),
    .Block(Block),
    .Taps (Taps),
    .Reads(1'b0)
  ) u_taps (
    .urgent_i (urgent_q),
    .ahead_i  ('0),
    .windows_i(windows),
    .wanted_i (wanted),
    .granted_o(granted),
    .request_o,
    .grant_i
  );

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    logic [Block/4-1:0] unused_granted;

    npu_access #(
      .Block(Block),
      .Taps (Taps)
    ) u_access (
      .clk_i,
      .rst_ni,
      .load_i   (load),
      .address_i(places[r].address),
      .count_i  (places[r].count),
      .enable_i (held),
      .done_o   (done[r]),
      .strobes_o(strobes[r]),
      .granted_o(unused_granted),
      .window_o (windows[r]),
      .wanted_o (wanted[r]),
      .granted_i(granted[r])
    );

    assign data[r] =
        {(Block / Span) {(8 * Span)'({2{(8 * Span)'(rows[r].data)}} >> {rows[r].turn, 3'b0})}};
  end

  // A tap takes the data of the first row that wants it. The last row is the default.
  always_comb begin
    for (int w = 0; w < WriteWords; w++) begin
      write_o.words[w]   = data[Rows-1][64*w%(8*Block)+:64];
      write_o.strobes[w] = strobes[Rows-1][8*w%(2*Block)+:8];
      for (int r = Rows - 2; r >= 0; r--) begin
        if (wanted[r][w%Taps]) begin
          write_o.words[w]   = data[r][64*w%(8*Block)+:64];
          write_o.strobes[w] = strobes[r][8*w%(2*Block)+:8];
        end
      end
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      every_write_has_data : assert (held || pending_o == '0 && has_places == push);
    end
  end
`else
  logic unused;
  assign unused = has_places;
`endif

endmodule
