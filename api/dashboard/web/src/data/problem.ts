// What went wrong with a call, in words for an operator. The node's own are for programmers.

/** An error as the node sends it. */
export interface ProblemDocument {
  detail?: string;
  field?: string;
}

/** A call that the node refused, or, with status 0, that it has not answered. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** The node's own words. */
    readonly detail?: string,
  ) {
    super(message);
  }

  /** Whether this is the answer to the question. Otherwise it is a failure to get one, and the call may have been made. */
  get final(): boolean {
    return this.status >= 400 && this.status < 500 && this.status !== 429;
  }
}

export const unanswered = new Problem(0, "The node did not answer.");
/** Of a call that is still going on. */
export const overdue = new Problem(0, "The node has not answered yet.");

const byStatus: Record<number, string> = {
  401: "This node does not know your token.",
  403: "Your token does not allow this.",
  404: "This node does not have it.",
  410: "The session is not open.",
  429: "The node is too busy to answer.",
  503: "The node is out of touch with its cluster, or is shutting down.",
};

const byField: Record<string, string> = {
  key: "No key can have this name: a key has 1 to 1,024 bytes.",
  reason: "The reason is too long: it may have 1,024 bytes.",
  state: "This link asks for a state that no session can have.",
  label: "This link names no label.",
};

export function refusal(status: number, { detail, field = "" }: ProblemDocument): Problem {
  if (!detail) return new Problem(0, `Something in front of the node answered with status ${status}.`);
  if (status === 403 && /another origin|to the Host/.test(detail)) {
    return new Problem(status, "The node does not trust the address at which you opened this page.", detail);
  }
  const fallback = status < 500 ? "This link is not valid." : "lockd has met a fault of its own. See the node's log.";
  return new Problem(status, byStatus[status] ?? byField[field] ?? fallback, detail);
}
