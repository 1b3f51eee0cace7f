import { type Query, withQuery } from "./api";
import { Store, useStore } from "./store";

/** A place in the dashboard: "#/section/id?query". */
export interface Route {
  section: string;
  id: string;
  query: URLSearchParams;
}

/** What an entry of the browser's history keeps besides its address, and so brings back. */
type Memory = Record<string, unknown> & { scroll?: number };

const memory = () => (history.state ?? {}) as Memory;
const remember = (more: Memory) => history.replaceState({ ...memory(), ...more }, "");

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a link that was cut short in the middle of an escape
  }
}

function current(): Route {
  const [, section = "", id = "", query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, id: decode(id.replace(/\/$/, "")), query: new URLSearchParams(query) };
}

export const route = new Store(current());

export function href(section: string, id = "", query: Query = {}): string {
  return withQuery(id ? `#/${section}/${encodeURIComponent(id)}` : `#/${section}`, query);
}

/** Changes some of the page's filters, without adding to the browser's history. Its lists start over. */
export function setFilters(filters: Query): void {
  const { section, id, query } = route.value;
  history.replaceState(null, "", href(section, id, { ...Object.fromEntries(query), ...filters }));
  route.value = current();
}

/** State that Back, Forward and a reload bring back, such as the page of a list. */
export function useRemembered<T>(name: string, initial: T): [T, (value: T) => void] {
  useStore(route);
  const set = (value: T) => {
    remember({ [name]: value });
    route.value = current();
  };
  return [(memory()[name] as T | undefined) ?? initial, set];
}

/** How long a page gets to grow to where the user had scrolled, unless the user moves first. */
const loadingTime = 30_000;
let growing: ResizeObserver | undefined;

/** The browser cannot restore this by itself, since a page is short until its data has come. */
function restoreScroll(): void {
  const top = memory().scroll ?? 0;
  const deadline = performance.now() + loadingTime;
  growing?.disconnect();
  growing = new ResizeObserver((_, observer) => {
    if (performance.now() < deadline) scrollTo(0, top);
    if (performance.now() >= deadline || scrollY >= top - 1) observer.disconnect();
  });
  growing.observe(document.body);
}

history.scrollRestoration = "manual";
restoreScroll();
addEventListener("click", () => remember({ scroll: scrollY }), { capture: true });
for (const move of ["wheel", "pointerdown", "keydown"]) {
  addEventListener(move, () => growing?.disconnect(), { passive: true });
}
addEventListener("popstate", () => {
  route.value = current();
  restoreScroll();
});
