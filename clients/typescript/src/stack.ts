export type Frame = NodeJS.CallSite;

const asFrames = (_: Error, frames: Frame[]): Frame[] => frames;
const readable = !Object.isFrozen(Error);

/** Returns up to `limit` frames, from the caller of `below` outwards. After those of the stack come those that await it. */
export function captureFrames(limit: number, below: (...args: never[]) => unknown): Frame[] {
  if (!readable) return [];
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is only put back
  const { stackTraceLimit, prepareStackTrace } = Error;
  const target: { stack?: unknown } = {};
  try {
    Error.stackTraceLimit = limit;
    Error.prepareStackTrace = asFrames;
    Error.captureStackTrace(target, below);
    return Array.isArray(target.stack) ? (target.stack as Frame[]) : [];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
    Error.prepareStackTrace = prepareStackTrace;
  }
}
