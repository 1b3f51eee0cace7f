// Shortens long names, and keeps of each what tells it from the others.

/** How much is kept on either side of the place where two names part. */
const lead = 4;
const trail = 4;

function sharedStart(a: string[], b: string[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** The places where the name at an index parts from any other. The names are sorted, and neighbours share `shared`. */
function partings(index: number, shared: number[]): Set<number> {
  const places = new Set<number>();
  for (const side of [shared.slice(0, index).reverse(), shared.slice(index)]) {
    let least = Infinity;
    for (const length of side) places.add((least = Math.min(least, length)));
  }
  return places;
}

/** Keeps what is around the places, and fills the rest of the room from the two ends. */
function shorten(chars: string[], places: Set<number>, room: number): string {
  const kept = new Set<number>();
  for (const place of places) {
    for (let at = Math.max(place - lead, 0); at < Math.min(place + trail, chars.length); at++) kept.add(at);
  }
  for (let fromEnd = 0; fromEnd < lead || kept.size < room - 2; fromEnd++) {
    kept.add(fromEnd).add(chars.length - 1 - fromEnd);
  }
  const shown = chars.map((char, at) => {
    if (kept.has(at) || (kept.has(at - 1) && kept.has(at + 1))) return char;
    return kept.has(at - 1) ? "…" : "";
  });
  return shown.join("");
}

/** Gives each name a form of about `room` characters. No two names get the same. */
export function abbreviate(names: Iterable<string>, room: number): Map<string, string> {
  const sorted = [...new Set(names)].sort();
  const spelled = sorted.map((name) => [...name]);
  const shared = spelled.slice(1).map((chars, at) => sharedStart(spelled[at]!, chars));
  const forms = spelled.map((chars, at) =>
    chars.length > room ? shorten(chars, partings(at, shared), room) : sorted[at]!,
  );
  const isUnique = (form: string) => forms.indexOf(form) === forms.lastIndexOf(form);
  return new Map(sorted.map((name, at) => [name, isUnique(forms[at]!) ? forms[at]! : name]));
}
