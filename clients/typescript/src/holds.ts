import { covers } from "./claims.js";
import { type Claim, Mode } from "./wire.js";

/**
 * An unlock does not say which acquire it pairs with. It is taken to pair with the weakest, so the key stays as
 * strong as any that may remain.
 */
interface Held {
  mode: Mode;
  /** Of permits. */
  count: number;
  /** The acquires that no unlock has paired with. */
  takes: number;
  /** Those of them that are exclusive. */
  exclusive: number;
}

/** What a session holds. The counting is done here and not on the wire, where any call may be repeated. */
export class Holds {
  readonly #held = new Map<string, Held>();

  /** Returns the claim of a release that lowers a key to how it is held now. */
  get(key: string): Claim {
    const held = this.#held.get(key);
    return [key, held?.mode ?? Mode.none, 0, held?.count ?? 0];
  }

  all(): Claim[] {
    return Array.from(this.#held.keys(), (key) => this.get(key));
  }

  covers(claim: Claim): boolean {
    return covers(this.get(claim[0]), claim);
  }

  /** Reports whether these holds could make a stranger wait for the claim. */
  blocks([key, mode]: Claim): boolean {
    const held = this.#held.get(key);
    return held !== undefined && (held.mode !== Mode.shared || mode !== Mode.shared);
  }

  /** Records a grant. */
  take(claim: Claim): void {
    const [key, mode, , count] = claim;
    const exclusive = mode === Mode.exclusive ? 1 : 0;
    const held = this.#held.get(key);
    if (!held) {
      this.#held.set(key, { mode, count, takes: 1, exclusive });
      return;
    }
    if (!this.covers(claim)) Object.assign(held, { mode, count });
    held.takes++;
    held.exclusive += exclusive;
  }

  /** Records a release, as a claim of what to keep, and reports whether the home must be told. */
  give([key, keep, , count]: Claim): boolean {
    const held = this.#held.get(key);
    if (!held) return false;
    const before = { ...held };
    if (keep === Mode.none) {
      held.takes--;
      held.exclusive = Math.min(held.exclusive, held.takes);
    } else if ((keep === Mode.permit) !== (held.mode === Mode.permit)) {
      return true; // for the home to refuse
    } else if (keep === Mode.permit) {
      held.count = Math.min(held.count, count);
    } else if (held.exclusive > 1) {
      held.exclusive--;
    } else {
      held.mode = Mode.shared;
      held.exclusive = 0;
    }
    if (held.takes === 0 || (held.mode === Mode.permit && held.count === 0)) return this.#held.delete(key);
    return held.mode !== before.mode || held.count !== before.count;
  }
}
