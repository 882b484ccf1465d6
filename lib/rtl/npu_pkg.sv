// Types and derived constants that the NPU's blocks share.
//
// Every connection is ready/valid: data moves in a cycle in which both are high. Ready may depend
// on valid, but valid never depends on ready.
package npu_pkg;
  import npu_params_pkg::*;

  // Which of these an NPU needs depends on its engines.
  // verilator lint_off UNUSEDPARAM
  localparam int unsigned Units = 4;
  localparam int unsigned BankBits = $clog2(Banks);
  localparam int unsigned LineBits = AddrBits - BankBits - 4;
  localparam int unsigned OffsetBits = 20;
  localparam int unsigned Lanes = LaneRows * LaneColumns;

  // The matrix engine calls an array's axes M, N and K.
  localparam int unsigned AxisRow = 0;
  localparam int unsigned AxisColumn = 1;
  localparam int unsigned AxisDepth = 2;

  // The scratchpad's ports are numbered in order of priority.
  localparam int unsigned PortA = 0;
  localparam int unsigned PortInitial = PortA + 2 * HasMatrix;
  localparam int unsigned PortResult = PortInitial + HasMatrix;
  localparam int unsigned PortVector = PortResult + HasMatrix;
  localparam int unsigned PortVectorWriters = PortVector + VectorReaders;
  localparam int unsigned VectorPorts = VectorWriters + VectorReaders;
  localparam int unsigned PortDmaIn = PortVector + VectorPorts;
  localparam int unsigned PortDmaOut = PortDmaIn + 1;
  localparam int unsigned PortDmaIndices = PortDmaOut + 1;
  localparam int unsigned PortCore = PortDmaIndices + DmaGathers;
  localparam int unsigned Ports = PortCore + 1;

  // The ports that write are numbered again, in the same order.
  localparam int unsigned SourceResult = 0;
  localparam int unsigned SourceVector = SourceResult + HasMatrix;
  localparam int unsigned SourceDma = SourceVector + VectorWriters;
  localparam int unsigned Sources = SourceDma + 1;
  // verilator lint_on UNUSEDPARAM

  ////////////////
  // Scratchpad //
  ////////////////

  // This is a byte's address. A signed stride wraps to its width, and a spare bit shows an overrun.
  typedef logic [AddrBits-1:0] addr_t;
  typedef logic [63:0] word_t;
  typedef logic [Banks-1:0] banks_t;
  typedef logic [BankBits-1:0] bank_t;
  typedef logic [LineBits-1:0] line_t;  // A line is a word's address within its bank.

  // An access may reach into an even and an odd block.
  typedef struct packed {
    logic        outside;  // The access wants a word that the scratchpad lacks.
    addr_t [1:0] blocks;
  } window_t;

  // A request says what a port wants of each bank.
  typedef struct packed {
    logic                  urgent;
    logic                  outside;
    banks_t                banks;
    banks_t                ahead;  // The row that wants this bank has a beat to spare.
    banks_t [LineBits-1:0] line;  // line[k][b] is bit k of the line wanted in bank b.
  } request_t;

  // A port offers these words to all banks. Bank `b` takes word `b % WriteWords`.
  typedef struct packed {
    logic [WriteWords-1:0][7:0] strobes;
    word_t [WriteWords-1:0]     words;
  } write_t;

  // A poke is the core's store to a 32-bit word of the scratchpad.
  typedef struct packed {
    logic        valid;
    addr_t       address;
    logic [3:0]  strobes;
    logic [31:0] data;
  } poke_t;

  // A port rotates its bytes through an aligned block, which is a power of two of whole words.
  function automatic int unsigned block_bytes(int unsigned bytes);
    return bytes < 8 ? 8 : 1 << $clog2(bytes);
  endfunction

  // A port has a tap for each word that it can move in a cycle. One row needs a pair of blocks.
  function automatic int unsigned taps_for(int unsigned rows, int unsigned bytes,
                                           int unsigned shared);
    return rows > 1 ? shared : block_bytes(bytes) / 4;
  endfunction

  // The tests of addresses and counts compare as few bits as they can, because an FPGA makes a
  // carry chain of every wide comparison, even with a constant.
  function automatic logic past_scratchpad(logic [31:0] offset);
    localparam int unsigned Bits = $clog2(ScratchpadBytes);
    return offset >> Bits != '0 || ScratchpadBytes != 1 << Bits &&
        offset[Bits:10] >= (Bits - 9)'(ScratchpadBytes / 1024);
  endfunction

  function automatic logic in_scratchpad(logic [31:0] address);
    return !past_scratchpad(address ^ ScratchpadBase);
  endfunction

  ////////////////////////
  // Registers and jobs //
  ////////////////////////

  // A store to a register stays on offer for as long as a block stalls it.
  typedef struct packed {
    logic                  valid;
    logic [OffsetBits-1:0] offset;
    logic [31:0]           data;
  } store_t;

  typedef logic [Faults-1:0] faults_t;
  typedef logic [$clog2(DmaQueueDepth+1)-1:0] jobs_t;
  typedef logic [$clog2(EngineQueueDepth)-1:0] cursor_t;

  // The control block tells every queue these.
  typedef struct packed {
    jobs_t [Units-1:0] after;  // A new job waits for so many more jobs of each unit.
    logic [Units-1:0]  done;
  } flags_t;

  // Each unit tells the control block these.
  typedef struct packed {
    jobs_t   unfinished;
    logic    stall;  // The unit cannot take the store on offer yet.
    logic    queued;
    logic    running;
    logic    done;
    logic    moving;
    logic    conflict;
    logic    blocked;
    faults_t faults;
  } status_t;

  // Says whether `offset` lies in an aligned block whose size is a power of two.
  function automatic logic in_block(logic [OffsetBits-1:0] offset, int unsigned base,
                                    int unsigned bytes);
    return (32'(offset) & ~(bytes - 1)) == (base & ~(bytes - 1));
  endfunction

  // Says whether `offset` is one of `count` registers from `first`, within an aligned block of 32.
  function automatic logic hits(logic [OffsetBits-1:0] offset, int unsigned first,
                                int unsigned count);
    logic [31:0] named = ~(32'hffff_ffff << count) << first / 4 % 32;
    return in_block(offset, first, 128) && named[offset[6:2]];
  endfunction

  // A bound is stored less one, so a count of 0 wraps around and is refused like one too large.
  function automatic logic fits_bound(logic [31:0] count);
    return count >> BoundBits == '0 ? count != '0 : count == 1 << BoundBits;
  endfunction

  ///////////
  // Loops //
  ///////////

  typedef logic [BoundBits-1:0] bound_t;
  typedef logic [2:0] level_t;  // `Levels` and above mean "no level".
  typedef logic [Levels-1:0] levels_t;  // This has a bit for each level.
  typedef logic [CountBits-1:0] count_t;  // This counts positions along an axis.
  typedef logic [SlotBits-1:0] slot_t;  // A slot is one of the interleaved accumulators.

  typedef struct packed {
    logic                empty;  // Some level has no steps, so the job takes one that has no effect.
    logic                blocks;  // A step covers a matrix block, not the vector lanes.
    slot_t               last_slot;
    level_t              interleave_level;
    level_t [2:0]        spread;  // Each axis has one level spread over it.
    level_t              reduction_levels;
    level_t              levels;
    bound_t [Levels-1:0] bounds;  // Each is stored less one.
  } shape_t;

  function automatic levels_t level_mask(level_t level);
    return levels_t'(1) << level;
  endfunction

  // Returns the entry that a mask of one level picks, or 0 for no level.
  function automatic addr_t at_level(addr_t [Levels-1:0] entries, levels_t mask);
    addr_t found = '0;
    for (int l = 0; l < Levels; l++) found |= mask[l] ? entries[l] : '0;
    return found;
  endfunction

  // Says whether a reduced level is spread over several of the vector engine's lanes.
  function automatic logic reduces_lanes(level_t [1:0] spread, level_t reduction_levels);
    return LaneRows > 1 && spread[AxisRow] < reduction_levels ||
           LaneColumns > 1 && spread[AxisColumn] < reduction_levels;
  endfunction

  // Returns the nest that takes one step for each reduction of this one.
  function automatic shape_t outer_nest(shape_t shape);
    for (int l = 0; l < Levels; l++) if (level_t'(l) < shape.reduction_levels) shape.bounds[l] = '0;
    return shape;
  endfunction

  // A position is one step of a loop nest, and says how the nest gets to the next.
  typedef struct packed {
    count_t [2:0] counts;  // Each axis has so many active positions.
    slot_t        slot;
    logic         first;  // The step starts a reduction.
    logic         last;  // The step ends a reduction.
    logic         ends_job;
    logic         inner;  // The next step is the next interleaved one.
    levels_t      advances;  // This level advances after the step, unless the job ends.
    levels_t      moves;  // These levels advance or go back.
    count_t       width;  // The level advances by so many elements.
  } position_t;

  // Says whether one level is spread over all the vector engine's lanes.
  function automatic logic is_flat(logic blocks, level_t row_level, level_t column_level);
    return !blocks && row_level == column_level;
  endfunction

  /////////////
  // Streams //
  /////////////

  typedef logic [1:0] size_t;  // An element has 2 ** size bytes.

  typedef struct packed {
    level_t              levels;
    size_t               size;
    logic                nibbles;  // Level 0 picks the halves of bytes in turn.
    addr_t               pointer;
    bound_t              repeat_less_one;
    bound_t              fold_count;
    addr_t               fold_skip;
    addr_t [Levels-1:0]  strides;
    bound_t [Levels-1:0] bounds;  // Each is stored less one.
  } stream_t;

  // A route says where an engine finds an operand, or sends a result. With neither flag, the
  // operand is the constant, and the result is dropped.
  typedef struct packed {
    logic                    memory;
    logic                    handover;
    logic [FeedbackBits-1:0] feedback;
    word_t                   constant;
  } route_t;

  // A layout says how a beat's bytes become the array's operands.
  typedef struct packed {
    size_t size;
    logic  nibbles;
    logic  broadcast;  // A row holds one element, for all its columns.
    logic  transposed;
    logic  uniform;  // One row stands for the whole block.
  } layout_t;

  // A spacing says how a stream's elements lie on the array's rows and columns.
  typedef struct packed {
    layout_t layout;
    logic    blocks;
    logic    flat;
    logic    folds;
    logic    whole;  // A row takes one access.
    addr_t   row_stride;
    addr_t   column_stride;
  } spacing_t;

  // This goes with each access that a streamer makes for a beat.
  typedef struct packed {
    cursor_t job;
    layout_t layout;
    logic    odd;  // Level 0 is at an odd step.
    logic    ends_beat;
    logic    same;  // The beat equals the one before, so it need not be read.
    logic    last_use;  // The next beat differs.
  } beat_info_t;

  // A step says what an accumulator of the matrix array does with one beat.
  typedef struct packed {
    logic [1:0]           window;  // This is its stride, or 0 for none.
    logic                 valid;
    logic                 first;
    logic                 last;
    slot_t                slot;
    logic [EntryBits-1:0] initial_entry;
    logic [EntryBits-1:0] result_entry;
  } step_t;

  // An extent says how much of a block of results, or of some of its rows, is in bounds.
  typedef struct packed {
    count_t rows;
    count_t columns;
    logic   ends_job;
  } extent_t;

  function automatic logic [EntryBits-1:0] next_entry(logic [EntryBits-1:0] entry,
                                                      int unsigned entries);
    return 32'(entry) == entries - 1 ? '0 : entry + 1'b1;
  endfunction

  /////////
  // DMA //
  /////////

  // The DMA's ports move a beat of the bus in one or more slices.
  localparam int unsigned BusBits = $clog2(BusBytes);
  localparam int unsigned SliceBits = $clog2(SliceBytes);
  localparam int unsigned SliceBlockBits = $clog2(block_bytes(SliceBytes));

  typedef logic [8*BusBytes-1:0] bus_t;
  typedef logic [8*SliceBytes-1:0] slice_t;
  typedef logic [SliceBits:0] slice_count_t;

  function automatic logic in_last_slice(logic [BusBits-1:0] offset);
    return &(offset | BusBits'(SliceBytes - 1));
  endfunction

  // Bursts end at multiples of this, which keeps AXI4's limits of 256 beats and 4 KiB pages.
  localparam int unsigned BurstBytes = BusBytes < 16 ? 256 * BusBytes : 4096;
  localparam int unsigned RunBits = AddrBits - 1;
  // A running transfer has given up its header, so these hold a queue of transfers of one level.
  localparam int unsigned DmaRecords = 2 * DmaQueueDepth - 1;

  typedef logic [DmaRecords-1:0] records_t;

  typedef struct packed {
    logic urgent;
    logic fill;
    logic shuffle;
    logic gather;
  } manner_t;

  // A transfer is a header and then a record for each level that repeats, the innermost first.
  // A header has a run's size and two addresses, where a level has its count and two strides.
  typedef struct packed {
    manner_t                                                manner;
    logic [1:0]                                             levels;
    logic [(RunBits > BoundBits ? RunBits : BoundBits)-1:0] count_less_one;
    addr_t                                                  scratch;
    logic [31:0]                                            main;
  } record_t;

  // A run is contiguous at both ends.
  typedef struct packed {
    manner_t            manner;
    logic               ends_job;
    logic [RunBits-1:0] size_less_one;
    addr_t              scratch;
    logic [31:0]        main;
  } run_t;

  // A chunk is the part of a run that one burst or one slice carries.
  typedef struct packed {
    manner_t                     manner;
    logic                        ends_job;
    logic                        ends_run;
    logic [$clog2(BurstBytes):0] count;
    addr_t                       scratch;
    logic [31:0]                 main;
  } chunk_t;

  typedef struct packed {
    logic [7:0]  len;
    logic [31:0] addr;
  } burst_t;

  function automatic burst_t burst_of(logic [31:0] main, logic [$clog2(BurstBytes):0] count);
    return '{addr: main & ~(BusBytes - 1), len: 8'((32'(count) - 1 + main % BusBytes) >> BusBits)};
  endfunction

endpackage
