import { type Query, withQuery } from "./api";
import { Store } from "./store";

/** A place in the dashboard: "#/section/id?query". */
export interface Route {
  section: string;
  id: string;
  query: URLSearchParams;
}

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
addEventListener("hashchange", () => (route.value = current()));

export function href(section: string, id = "", query: Query = {}): string {
  return withQuery(id ? `#/${section}/${encodeURIComponent(id)}` : `#/${section}`, query);
}

/** Changes some of the page's filters, without adding to the browser's history. */
export function setFilters(filters: Query): void {
  const { section, id, query } = route.value;
  location.replace(href(section, id, { ...Object.fromEntries(query), ...filters }));
}
