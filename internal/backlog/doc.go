// Package backlog is the delivery engine: bounded queues with per-key order, retries, dead letters
// and shutdown. It knows a message only by its key and its size.
//
// A message is written once, into a [Block] that all the queues taking it share. [Scheduler.Admit] locks
// those queues and gives a block to all of them or to none. While publishes keep going to the same queues
// the block stays open, and a publish is one append under the block's lock ([Join]).
//
// These terms are the engine's own:
//
//   - A span is some messages that follow each other in one block. A [Queue] is a FIFO of spans.
//   - A claim is the messages that a [Consumer] has taken and not yet settled. A puller's is a [Lease].
//   - A verdict settles one claimed message: it is acknowledged, comes again, or becomes a [DeadLetter].
//   - A lane keeps the messages of one key in order. Those in it wait for the one that is out.
//   - A run is the claim of a handler of single messages. It may be a whole span, and the handler steps
//     through it with one atomic add each. Its keys need no lanes, since nobody else is taking from the FIFO.
//   - To trim is to cut the run down to the call in progress, and give that call's key a lane. Whoever holds
//     the queue's lock can, and that one move serves a second worker, a retry that falls due, a publisher
//     that needs room, a pause and a shutdown.
//
// A message that has to wait (for a retry, a delay, or an earlier one of its key) is copied out of its
// block and held in a heap, so that it keeps no other in memory.
//
// A queue has two budgets, one for delayed messages and one for the rest. Publishers that find no room
// wait in the budget's line.
//
// Locks are taken in this order: queues by rising id, then one of a block's, the scheduler's, the
// pool's, a graph's, the shuffler's or the owner's. None is held across a consumer's handler or [Owner.Notify].
package backlog
