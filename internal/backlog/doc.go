// Package backlog is the delivery engine: bounded queues with per-key order, retries, dead letters
// and shutdown. It knows a message only by its key and its size.
//
// A message is written once, into a [Block] that all the queues taking it share. While publishes
// keep going to the same queues the batch stays open, and a publish is one append under the
// batch's lock ([Join]). Anything else goes through [Scheduler.Admit], which locks the queues and admits
// to all of them or none.
//
// A [Queue] is a FIFO of spans of batches. A [Consumer] takes a [Claim] on some of them and answers
// with a [Verdict] for each message. A message that has to wait (for a retry, a delay, or an earlier
// message of its key) is copied out of its batch and held, so that it pins nothing else.
//
// A consumer of single messages claims a whole run of them and steps through it with one atomic
// add each, tracking no keys. Whoever holds the queue's lock can trim that run down to the call in
// progress. That one move serves a second worker, a retry that falls due, a publisher that needs
// room, a pause and a shutdown.
//
// A queue has two budgets, one for delayed messages and one for the rest. Publishers that find no room
// wait in the budget's line.
//
// Locks are taken in this order: queues by rising id, then one of a batch's, the scheduler's, the
// pool's, a graph's, the shuffler's or the owner's. None is held across a consumer's handler or [Owner.Notify].
package backlog
