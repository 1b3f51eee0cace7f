import { errorOf, invalid } from "./errors.js";
import { checkInteger, checkText, shown } from "./input.js";
import { type Claim, MAX_MESSAGE_BYTES, Mode } from "./wire.js";

/** A key, and how to take it. A plain string is exclusive. */
export type Lock =
  | string
  | { readonly key: string; readonly mode?: "exclusive" | "shared" }
  | { readonly key: string; readonly limit: number; readonly count?: number };

/** Asks for a key along with other readers. */
export function shared(key: string): Lock {
  return { key, mode: "shared" };
}

/** Asks to hold `count` permits, in all, of a pool that has `limit` of them. */
export function permits(key: string, limit: number, count = 1): Lock {
  return { key, limit, count };
}

const MAX_KEY_BYTES = 1024;
const MAX_KEYS = 10_000;
const MAX_PERMITS = 1_000_000;
/** This leaves room in a message for the largest session fields. */
const MAX_CLAIM_BYTES = MAX_MESSAGE_BYTES - (32 << 10);

/** @internal Returns the claims of an acquire. A key that is named twice gets its strongest. */
export function claimsOf(locks: Lock | Iterable<Lock>): Claim[] {
  if (!isList(locks)) return [claimOf(locks)];
  const merged = new Map<string, Claim>();
  for (const lock of locks) {
    const claim = claimOf(lock);
    const [key, , limit] = claim;
    const first = merged.get(key);
    if (first && first[2] !== limit) {
      throw invalid("locks", `key ${shown(key)} is named twice with different limits, or as both a pool and a lock`);
    }
    if (!first || !covers(first, claim)) merged.set(key, claim);
  }
  if (merged.size === 0) throw invalid("key", "name at least one key");
  return checkSize([...merged.values()]);
}

function isList(locks: unknown): locks is Iterable<Lock> {
  return typeof locks === "object" && locks !== null && Symbol.iterator in locks;
}

function claimOf(lock: unknown): Claim {
  if (typeof lock !== "object" || lock === null) return [checkKey(lock), Mode.exclusive, 0, 0];
  const { key, mode, limit, count, ...others } = lock as Record<string, unknown>;
  for (const name in others) throw invalid(name, "a lock has a key, and a mode or a limit and a count");
  if (limit !== undefined || count !== undefined) {
    if (mode !== undefined) throw invalid("limit", "limit and count belong to a pool, and cannot go with a mode");
    const size = checkInteger("limit", limit, 1, MAX_PERMITS);
    return [checkKey(key), Mode.permit, size, checkInteger("count", count ?? 1, 1, size)];
  }
  if (mode !== undefined && mode !== "exclusive" && mode !== "shared") {
    throw invalid("mode", `${shown(mode)} is not a mode: use "exclusive" or "shared"`);
  }
  return [checkKey(key), Mode[mode ?? "exclusive"], 0, 0];
}

/** @internal Returns the claims of a release that keeps nothing. */
export function releasesOf(keys: readonly unknown[]): Claim[] {
  return checkSize([...new Set(keys.flat())].map((key) => keeping(key, Mode.none)));
}

/** @internal Returns the claim of a release that lowers a hold. */
export function keeping(key: unknown, mode: Mode, count: unknown = 0): Claim {
  return [checkKey(key), mode, 0, checkInteger("count", count, 0, MAX_PERMITS)];
}

/** @internal */
export function checkKey(key: unknown): string {
  if (key === "") throw invalid("key", "a key cannot be empty");
  return checkText("key", key, MAX_KEY_BYTES);
}

/** A node drops the whole stream over a call that is too large. */
function checkSize(claims: Claim[]): Claim[] {
  if (claims.length > MAX_KEYS) {
    throw invalid("locks", `${claims.length} keys are more than the limit of ${MAX_KEYS} in one call`);
  }
  if (bytesOf(claims) > MAX_CLAIM_BYTES) {
    const detail = `the keys take more than the limit of ${MAX_CLAIM_BYTES} bytes in one call: use fewer or shorter keys`;
    throw errorOf({ code: "too_large", detail });
  }
  return claims;
}

/** @internal Returns an upper bound on the claims' size in a message. */
export function bytesOf(claims: readonly Claim[]): number {
  if (claims.length <= 1) return 16 + MAX_KEY_BYTES;
  return claims.reduce((sum, [key]) => sum + 16 + Buffer.byteLength(key), 0);
}

/** @internal Reports whether granting `asked` to the holder of `held` would change nothing. */
export function covers([, held, , heldCount]: Claim, [, asked, , askedCount]: Claim): boolean {
  return held === asked ? heldCount >= askedCount : held === Mode.exclusive && asked === Mode.shared;
}
