// What each answer means for its call and its session.
import type { Call } from "./call.js";
import { DeadlockError, errorOf, type LockdError, type Problem } from "./errors.js";
import { type Answer, LONG_POLL, Op } from "./wire.js";

/** `origin` is the one that the node gives out now. */
export function receive(call: Call, answer: Answer, problem: Problem | undefined, origin: number, time: number): void {
  if (call.sentAs !== call.lease.id) restart(call, origin);
  else if (!problem) succeeded(call, answer, time);
  else if (problem.code === "session_gone") gone(call, answer, problem, origin, time);
  else refused(call, answer, problem, time);
}

function extend(call: Call, answer: Answer, time: number): void {
  call.lease.opened = true;
  call.lease.extend(call.sentAt, answer[4] / 1e6, answer[5] / 1e6, time);
}

function succeeded(call: Call, answer: Answer, time: number): void {
  const { lease } = call;
  extend(call, answer, time);
  if (call.opens && !call.wanted) {
    call.fail(lease.error);
  } else if (call.opens && lease.deadline === 0) {
    call.uncertain = true; // the first answer came too late to count on
    lease.stream.send(call);
  } else {
    if (call.op === Op.acquire) for (const claim of call.claims) lease.holds.take(claim);
    lease.retire(call, answer[3]);
  }
}

function refused(call: Call, answer: Answer, problem: Problem, time: number): void {
  const { lease } = call;
  const error = errorOf(problem);
  switch (problem.code) {
    case "deadlock":
    case "aborted":
      lease.opened = true;
      if (error instanceof DeadlockError) lease.tenant.lostDeadlock(error);
      else lease.abort(error);
      lease.retire(call, error);
      break;
    case "busy":
      extend(call, answer, time);
      if (call.wait > LONG_POLL) lease.stream.send(call);
      else fail(call, error);
      break;
    case "stale": // overtaken by another call of this session
      lease.opened = true;
      lease.stream.delay(call);
      break;
    case "superseded":
    case "already_waiting":
      lease.opened = true;
      fail(call, error);
      break;
    case "invalid": // no sending of an invalid call changes anything
      lease.retire(call, error);
      break;
    case "limit":
      if (call.opens || call.op === Op.await) fail(call, error);
      else lease.stream.delay(call);
      break;
    default:
      fail(call, error);
  }
}

function fail(call: Call, error: LockdError): void {
  const { lease } = call;
  if (call === lease.acquiring && call.uncertain) {
    lease.cancel(call, error);
    return;
  }
  if (call.op === Op.release) lease.end(error); // or its renewals would keep a hold that the caller has let go of
  lease.retire(call, error);
}

/** Handles the news that the home does not know the session. */
function gone(call: Call, answer: Answer, problem: Problem, origin: number, time: number): void {
  const { lease } = call;
  const opensChild = call.opens && !lease.opened && lease.spec.parent !== undefined;
  const [parentOrigin] = answer[2];
  if (call.op === Op.close) {
    lease.retire(call);
  } else if (opensChild && parentOrigin !== 0 && parentOrigin !== lease.id?.[0]) {
    lease.id = undefined; // the parent has moved
    lease.parentOrigin = parentOrigin;
    lease.stream.send(call);
  } else if (opensChild && call.uncertain) {
    lease.id = undefined; // either the parent has ended, or an earlier sending opened a child that has
    call.uncertain = false;
    lease.stream.send(call);
  } else if (!lease.opened && !opensChild) {
    lease.id = undefined; // either the origin has retired, or the call that would have opened it may yet arrive
    restart(call, origin);
  } else {
    const error = errorOf(problem);
    lease.closed = true;
    lease.deadline = Math.min(lease.deadline, time);
    lease.end(error);
    lease.retire(call, error);
  }
}

/** Handles a call that was sent under an id that its session has given up. */
function restart(call: Call, origin: number): void {
  const { lease } = call;
  if (!call.opens) lease.retire(call);
  else if (origin === call.sentAs?.[0])
    lease.stream.delay(call); // give the node time to learn a new one
  else lease.stream.send(call);
}
