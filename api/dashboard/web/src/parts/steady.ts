// Keeps the rows of a live table where they are while the pointer is over it, so
// that a click lands on the row that it was aimed at.

import type { RefObject } from "preact";
import { useEffect, useRef } from "preact/hooks";

export interface Row<T> {
  id: string;
  value: T;
  /** Its position in the whole list. */
  position: number;
  /** The time of the last answer that had it. */
  seen?: number;
  /** Whether it is shown only to keep its place. */
  gone?: boolean;
}

/** Updates the rows that are shown, each in its place. Newcomers join only at the end, where they move nothing. */
function hold<T>(shown: Row<T>[], latest: Row<T>[]): Row<T>[] {
  const current = new Map(latest.map((row) => [row.id, row]));
  const ids = new Set(shown.map(({ id }) => id));
  const newcomers = latest.slice(latest.findLastIndex(({ id }) => ids.has(id)) + 1);
  const kept = shown.map((row) => current.get(row.id) ?? { ...row, gone: true });
  return [...kept, ...newcomers.slice(0, Math.max(latest.length - kept.length, 0))];
}

/** Returns the rows to show. They start over when `list`, which names the list and its page, changes. */
export function useSteadyRows<T>(latest: Row<T>[], list: string, pointed: boolean): Row<T>[] {
  const shown = useRef({ list, rows: latest });
  shown.current = { list, rows: pointed && shown.current.list === list ? hold(shown.current.rows, latest) : latest };
  return shown.current.rows;
}

/** Scrolls to make up for whatever grows or shrinks above an element. */
export function useSteadyPlace(ref: RefObject<HTMLElement | null>, pointed: boolean): void {
  useEffect(() => {
    const element = ref.current;
    if (!pointed || !element) return;
    let top = element.getBoundingClientRect().top;
    const note = () => (top = element.getBoundingClientRect().top);
    const observer = new ResizeObserver(() => scrollBy(0, element.getBoundingClientRect().top - top));
    observer.observe(document.body);
    addEventListener("scroll", note);
    return () => {
      observer.disconnect();
      removeEventListener("scroll", note);
    };
  }, [pointed]);
}
