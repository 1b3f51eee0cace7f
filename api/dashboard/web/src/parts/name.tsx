// A name or a key is never cut off at the edge of its box, which can make two of them look
// alike. It wraps, and a long one is shortened with an eye on all the others on the page.

import { useLayoutEffect } from "preact/hooks";
import { abbreviate } from "../data/abbreviate";
import { printable } from "../data/format";
import { Store, useStore } from "../data/store";

/** How many characters of a name are shown. */
const rooms = { figure: 32, line: 72 };
type Place = keyof typeof rooms;

/** The long names on the page, and how often each is there. */
const onPage = new Map<string, number>();
/** Their short forms, once they have been asked for. A new object tells that the names have changed. */
const forms = new Store<Partial<Record<Place, Map<string, string>>>>({});

function count(name: string, change: 1 | -1): void {
  const before = onPage.get(name) ?? 0;
  if (before + change === 0) onPage.delete(name);
  else onPage.set(name, before + change);
  if (before === 0 || before + change === 0) forms.value = {};
}

/** Lets a path wrap after its slashes, rather than within its parts. */
const breakable = (text: string) => text.split(/(?<=\/)/).map((part, at) => (at ? [<wbr />, part] : part));

/** Users' text, whole. Spaces that could go unnoticed are marked. */
export function Text({ children }: { children: string }) {
  const parts = printable(children).split(/(^ +| +$| {2,})/);
  return <bdi>{parts.map((part, at) => (at % 2 ? <span class="spaces">{part}</span> : breakable(part)))}</bdi>;
}

function LongName({ name, place }: { name: string; place: Place }) {
  const known = useStore(forms);
  useLayoutEffect(() => {
    count(name, 1);
    return () => count(name, -1);
  }, [name]);
  known[place] ??= abbreviate(onPage.keys(), rooms[place]);
  return <Text>{known[place].get(name) ?? name}</Text>;
}

/** A name or a key, shortened if it is long. */
export function Name({ children, place = "line" }: { children: string; place?: Place }) {
  return children.length > rooms.figure ? <LongName name={children} place={place} /> : <Text>{children}</Text>;
}
