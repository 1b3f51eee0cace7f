import type { ComponentChildren } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { number } from "../data/format";
import { setFilters, useRemembered } from "../data/route";
import { Icon } from "./icon";
import { type Row, useSteadyPlace, useSteadyRows } from "./steady";
import { Source } from "./time";

/** The most rows that a page draws at once, however many there are. */
export const pageSize = 50;

export interface Column<T> {
  name: string;
  cell: (row: T, at: number) => ComponentChildren;
  /** Sets the width and alignment. Widths are fixed, so that live data does not shift columns. */
  kind?: "number" | "narrow" | "medium" | "wide";
  /** Whether a phone can do without the column. */
  minor?: boolean;
}

interface TableProps<T> {
  columns: Column<T>[];
  rows: T[];
  id: (row: T) => string;
  /** The position of the first row in the whole list. */
  offset?: number;
}

export function Table<T>({ columns, rows, id, offset = 0 }: TableProps<T>) {
  const { at, path } = useContext(Source);
  const frame = useRef<HTMLDivElement>(null);
  const [pointed, setPointed] = useState(false);
  const latest = rows.map((value, index): Row<T> => ({ id: id(value), value, position: offset + index, seen: at }));
  const shown = useSteadyRows(latest, `${offset} ${path}`, pointed);
  useSteadyPlace(frame, pointed);
  const classes = columns.map(({ kind = "text", minor }) => (minor ? `${kind} minor` : kind));
  const differs = shown.length !== latest.length || shown.some((row, index) => row.id !== latest[index]?.id);
  return (
    <div class="table" ref={frame} onPointerEnter={() => setPointed(true)} onPointerLeave={() => setPointed(false)}>
      <table>
        <thead>
          <tr>
            {columns.map(({ name }, column) => (
              <th scope="col" class={classes[column]}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map(({ id, value, position, seen, gone }) => (
            <tr key={id} class={gone ? "gone" : undefined}>
              <Source.Provider value={{ at: seen, path }}>
                {columns.map(({ cell }, column) => (
                  <td class={classes[column]}>{cell(value, position)}</td>
                ))}
              </Source.Provider>
            </tr>
          ))}
        </tbody>
      </table>
      {differs && <span class="changed">The list has changed. Move the pointer off it to see how.</span>}
    </div>
  );
}

interface PagerProps {
  label: string;
  back?: () => void;
  forward?: () => void;
}

/** Its buttons are never disabled outright, which would drop the keyboard's focus on the last page. */
function Pager({ label, back, forward }: PagerProps) {
  if (!back && !forward) return null;
  const turn = (to?: () => void) => (event: Event) => {
    if (!to) return;
    to();
    const card = (event.target as Element).closest(".card");
    if (card && card.getBoundingClientRect().top < 0) card.scrollIntoView();
  };
  return (
    <nav class="pager" aria-label="Pages">
      <span>{label}</span>
      <button aria-disabled={!back} onClick={turn(back)}>
        Previous
      </button>
      <button aria-disabled={!forward} onClick={turn(forward)}>
        Next
      </button>
    </nav>
  );
}

/** A table of a list that is all in hand, one page at a time. */
export function PagedTable<T>({ rows, ...table }: TableProps<T>) {
  const [wanted, setPage] = useRemembered(`page of ${table.columns.map(({ name }) => name).join()}`, 0);
  const last = Math.max(Math.ceil(rows.length / pageSize) - 1, 0);
  const page = Math.min(wanted, last);
  const offset = page * pageSize;
  const shown = rows.slice(offset, offset + pageSize);
  return (
    <>
      <Table {...table} rows={shown} offset={offset} />
      <Pager
        label={`${number(offset + 1)} to ${number(offset + shown.length)} of ${number(rows.length)}`}
        back={page > 0 ? () => setPage(page - 1) : undefined}
        forward={page < last ? () => setPage(page + 1) : undefined}
      />
    </>
  );
}

/** Walks through the page's one listing that the server pages. It starts over when a filter changes. */
export function useCursor() {
  const [cursors, setCursors] = useRemembered<string[]>("cursors", []);
  const cursor = cursors.at(-1);
  const goTo = (to: string[]) => () => setCursors(to);
  const pager = (next: string) => (
    <Pager
      label={`Page ${number(cursors.length + 1)}`}
      back={cursor ? goTo(cursors.slice(0, -1)) : undefined}
      forward={next && next !== cursor ? goTo([...cursors, next]) : undefined}
    />
  );
  return { cursor, pager };
}

const typingPause = 150;

/** A box that sets one of the page's filters. The slash key leads to it. */
export function Search({ filter, value, label }: { filter: string; value: string; label: string }) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);

  useLayoutEffect(() => {
    if (input.current!.value.trim() === value) return; // the user typed it
    clearTimeout(timer.current);
    input.current!.value = value;
  }, [value]);

  useLayoutEffect(() => {
    const focus = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.select();
      input.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => {
      removeEventListener("keydown", focus);
      clearTimeout(timer.current);
    };
  }, []);

  function typed(): void {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => setFilters({ [filter]: input.current?.value.trim() }), typingPause);
  }

  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        autocapitalize="off"
        autocomplete="off"
        spellcheck={false}
        onInput={typed}
      />
      <kbd aria-hidden>/</kbd>
    </label>
  );
}

/** Buttons that set one of the page's filters to one of several values. */
export function Choice({ filter, value, options }: { filter: string; value: string; options: Record<string, string> }) {
  return (
    <div class="choice" role="group" aria-label={filter}>
      {Object.entries(options).map(([option, label]) => (
        <button aria-pressed={option === value} onClick={() => setFilters({ [filter]: option })}>
          {label}
        </button>
      ))}
    </div>
  );
}
