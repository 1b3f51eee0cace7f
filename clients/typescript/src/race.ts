// V8's async stack trace passes through Promise.race and leaves no frame, so a race would look like a plain await.
// But whoever awaits a race goes on while the losers run, and must lend them nothing. So this file wraps Promise.race,
// to put a frame of its own in the trace. Outside lockd's work, the wrapper returns what the built-in does.
import { currentWork } from "./context.js";

/** The name of that frame. */
export const RACE = "lockd.race";

const awaitWinner = async (winner: Promise<unknown>): Promise<unknown> => await winner;
Object.defineProperty(awaitWinner, "name", { value: RACE });

// eslint-disable-next-line @typescript-eslint/unbound-method -- it is called with its own `this`
const builtIn: (values: Iterable<unknown>) => Promise<unknown> = Promise.race;

function race(this: unknown, values: Iterable<unknown>): Promise<unknown> {
  const winner = builtIn.call(this, values);
  return this === Promise && currentWork() ? awaitWinner(winner) : winner;
}

// Where the built-ins are frozen this does nothing, and no trace can be read either.
Reflect.set(Promise, "race", race);
